import { withKeeper } from '../connect.ts';
import { EXIT } from '../failure.ts';
import { examples, program } from '../program.ts';
import { table } from '../terminal/layout.ts';
import { print, withProgress } from '../terminal/output.ts';
import { counted } from '../terminal/text.ts';

program.commandsGroup('Operating:');

program
  .command('audit')
  .description('check the stored facts against the promises')
  .argument('[conversation]', 'default: all of them')
  .addHelpText('after', examples('audit', 'audit order-42 --json'))
  .action((conversationId) =>
    withKeeper(async (keeper) => {
      const report = await withProgress(() => keeper.audit({ conversationId }));
      if (!report.ok) process.exitCode = EXIT.problem;
      print(report, ({ ok, turns, problems }) => {
        const verdict = `Checked ${counted(turns, 'turn')}, and found ${counted(problems.length, 'problem')}.`;
        if (ok) return verdict;
        const found = table(problems, {
          conversation: (problem) => problem.conversationId,
          turn: (problem) => problem.turnId,
          promise: (problem) => problem.promise,
          problem: (problem) => problem.message,
        });
        return `${found}\n\n${verdict}`;
      });
    }),
  );

import { describe, expect } from 'vitest';
import { by, question, tool } from '../support/desk.js';
import { call, scripted } from '../support/model.js';
import { AS_TERMINAL, test } from './support.js';

const paying = (options, input = { dollars: 100 }) => ({
  model: scripted(call('pay', input), 'Done'),
  tools: { pay: tool(options) },
});
const lostReply = () => Promise.reject(new Error('No reply'));

/** The command that `status` offers, as arguments. */
const offered = async (cli, conversationId = 'c1') =>
  /^next +turnkeeper (.*)/m.exec((await cli('status', '--', conversationId)).stdout)[1].split(' ');

describe.concurrent('deciding', () => {
  test('the first decision stays, and the exit code tells a repeat from a refusal', async ({
    open,
    cliOn,
  }) => {
    const desk = await open(paying({ approval: { roles: ['finance'] } }));
    const cli = cliOn(desk);
    const turn = await desk.ask();
    const named = ['c1', turn.calls[0].callId.slice(0, 8)];

    expect(await cli.json('deny', ...named)).toMatchObject({ exit: 4, error: { code: 'forbidden' } });
    expect(await cli.json('deny', ...named, '--role', 'sales,finance', '--reason', 'Late')).toMatchObject({
      exit: 0,
      resumed: true,
      call: { status: 'denied', decisions: [{ by: 'ana', reason: 'Late' }] },
    });
    await desk.ended(turn);
    expect(await cli.json('deny', ...named, '--role', 'finance')).toMatchObject({ exit: 0, resumed: false });
    expect(await cli.json('approve', ...named, '--role', 'finance')).toMatchObject({
      exit: 4,
      error: { code: 'already_decided' },
    });
    expect(await cli.json('approve', 'c1', 'zzzzzz')).toMatchObject({ exit: 3 });
  });

  test("nobody approves another's edit without having seen it", async ({ open, cliOn }) => {
    const agent = paying({ approval: { quorum: 2 } });
    const desk = await open(agent);
    const cli = cliOn(desk);
    const turn = await desk.ask('Hi', { conversationId: '--always' });
    await desk.keeper.approve(turn.calls[0], { by: 'ben', input: { dollars: 900 } });

    expect(await cli('approve', '--', '--always', turn.calls[0].callId)).toMatchObject({
      code: 4,
      stderr: expect.stringContaining('not the one that was shown'),
    });
    expect(await cli(...(await offered(cli, '--always')))).toMatchObject({ code: 0 });
    await desk.ended(turn);
    expect(agent.tools.pay.runs).toMatchObject([{ input: { dollars: 900 }, approvedBy: ['ben', 'ana'] }]);
  });

  test('a repeated resolve does not send a call a third time', async ({ open, cliOn }) => {
    const agent = paying({ run: lostReply, approval: false });
    const desk = await open(agent);
    const cli = cliOn(desk);
    const turn = await desk.ask();
    const retry = (await offered(cli)).map((word) => (word.startsWith('<') ? 'retry' : word));

    expect(await cli(...retry)).toMatchObject({ code: 0 });
    await desk.fact(turn, 'call.unknown', 2);
    await cli(...retry);
    expect((await desk.keeper.wait(turn)).calls).toMatchObject([{ status: 'unknown', attempts: 2 }]);
  });

  test('a call can be revoked, and a question answered with null', async ({ open, cliOn }) => {
    const desk = await open({
      model: scripted([call('pay'), call('ask')], 'Done'),
      tools: { pay: tool(), ask: question() },
    });
    const cli = cliOn(desk);
    const turn = await desk.ask();
    await desk.keeper.approve(turn.calls[0], by);
    await cli('revoke', 'c1', turn.calls[0].callId);
    await cli('answer', 'c1', turn.calls[1].callId, 'null');
    expect((await desk.ended(turn)).calls).toMatchObject([
      { status: 'revoked' },
      { status: 'succeeded', output: null },
    ]);
  });

  test('no control or invisible character reaches the terminal', async ({ open, cliOn }) => {
    const sly = 'a\u001b]0;title\u0007\r\u009b2J\u202eb\u200b\u{e0041}\nnext turnkeeper';
    const desk = await open({
      model: scripted([sly, call('pay', { [sly]: sly })]),
      tools: { pay: tool({ summary: () => sly }) },
    });
    const cli = cliOn(desk);
    const turn = await desk.ask(sly, { conversationId: sly, by: sly });
    const outputs = await Promise.all([
      cli('inbox'),
      cli('status', sly),
      cli('inbox', '--json', '--quiet'),
      cli('status', `--${sly}`),
      cli('status', `${sly}!`),
    ]);
    await desk.keeper.cancel(turn);
    outputs.push(...(await Promise.all([cli('history', sly), cli('export')])));

    for (const { stdout, stderr } of outputs) {
      expect(stdout + stderr).toContain('\\u202eb\\u200b\\udb40\\udc41');
      expect(stdout + stderr).toMatch(/^[ -~\n…]*$/);
      expect(stdout).not.toMatch(/^next turnkeeper/m);
    }
    expect(JSON.parse(outputs[2].stdout).items[0].input).toEqual({ [sly]: sly });
  });
});

describe.concurrent('the inbox on a terminal', () => {
  const [DOWN, ENTER, CLEAR_LINE] = ['\u001b[B', '\r', '\u0015'];

  function openInbox(cli) {
    const inbox = cli.start(['inbox'], { env: AS_TERMINAL });
    const at = async (prompt, keys) => inbox.prints(prompt).then(() => inbox.child.stdin.write(keys));
    return { ...inbox, at };
  }

  test('edits and approves a call', async ({ open, cliOn }) => {
    const agent = paying();
    const desk = await open(agent);
    const turn = await desk.ask();
    const { at, ended } = openInbox(cliOn(desk));
    await at(/1 call waiting/, ENTER);
    await at(/"dollars":100.*What should happen/s, DOWN.repeat(3) + ENTER);
    await at(/The input to run/, `${CLEAR_LINE}{"dollars":40}${ENTER}`);
    expect(await ended).toMatchObject({ code: 0, stdout: expect.stringContaining('Nothing is waiting') });
    await desk.ended(turn);
    expect(agent.tools.pay.runs).toMatchObject([{ input: { dollars: 40 }, approvedBy: ['ana'] }]);
  });

  test('does not approve an input that changed while it was on the screen', async ({ open, cliOn }) => {
    const desk = await open(paying({ approval: { quorum: 2 } }));
    const turn = await desk.ask();
    const { at, prints, child } = openInbox(cliOn(desk));
    await at(/1 call waiting/, ENTER);
    await prints(/What should happen/);
    await desk.keeper.approve(turn.calls[0], { by: 'ben', input: { dollars: 900 } });
    child.stdin.write(DOWN + ENTER);
    await prints(/not the one that was shown.*"dollars":900/s);
    expect(await desk.keeper.getCall(turn.calls[0])).toMatchObject({ status: 'requested' });
  });
});

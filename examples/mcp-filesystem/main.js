// An agent with the tools of an MCP server. It reads unasked, and its writes wait for a person.
import { mkdtemp, readdir, realpath, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline/promises';
import { fileURLToPath } from 'node:url';
import { createMCPClient } from '@ai-sdk/mcp';
import { Experimental_StdioMCPTransport as StdioTransport } from '@ai-sdk/mcp/mcp-stdio';
import { createKeeper } from 'turnkeeper';
import { toolsFromMcp } from 'turnkeeper/ai-sdk';
import { scriptedModel, startRedis } from 'turnkeeper/testing';

const folder = await realpath(await mkdtemp(join(tmpdir(), 'notes-')));
const server = fileURLToPath(import.meta.resolve('@modelcontextprotocol/server-filesystem/dist/index.js'));
const mcp = await createMCPClient({
  transport: new StdioTransport({ command: process.execPath, args: [server, folder], stderr: 'ignore' }),
});

// A tool with no policy asks first, and is never repeated.
const tools = await toolsFromMcp(mcp, {
  list_directory: { effect: 'read' },
  read_text_file: { effect: 'read' },
  write_file: { summary: ({ path, content }) => `Write ${content.length} characters to ${path}` },
  move_file: false,
});

// A script, so that this runs without a key. For a real model: fromAiSdk(anthropic('claude-sonnet-4-5')).
const model = scriptedModel([
  { type: 'tool-call', toolName: 'list_directory', input: { path: folder } },
  {
    type: 'tool-call',
    toolName: 'write_file',
    input: { path: join(folder, 'todo.txt'), content: 'Buy milk' },
  },
  ({ messages }) =>
    `The write ${messages.at(-1).parts[0].status === 'succeeded' ? 'is done' : 'did not run'}.`,
]);

const redis = await startRedis();
const keeper = await createKeeper({ redis: redis.url });
await keeper.startWorker({ agents: { notes: { model, tools } } });

const turn = await keeper.wait(
  await keeper.submit({ agent: 'notes', conversationId: 'c1', input: 'Note: buy milk' }),
);
const write = turn.calls.at(-1);
console.log('Files before:', await readdir(folder));

const terminal = createInterface(process.stdin, process.stdout);
const answer = await terminal.question(`${write.summary}? [y/N] `);
terminal.close();
if (answer === 'y') await keeper.approve(write, { by: 'you' });
else await keeper.deny(write, { by: 'you' });

console.log((await keeper.wait(turn, { until: 'ended' })).text);
console.log('Files after:', await readdir(folder));

await keeper.close();
await Promise.all([mcp.close(), redis.stop(), rm(folder, { recursive: true })]);

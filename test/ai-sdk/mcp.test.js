import { execFile } from 'node:child_process';
import { mkdtemp, readdir, readFile, realpath, rm, writeFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { createMCPClient } from '@ai-sdk/mcp';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import { InMemoryTransport } from '@modelcontextprotocol/sdk/inMemory.js';
import { Server } from '@modelcontextprotocol/sdk/server/index.js';
import { CallToolRequestSchema, ListToolsRequestSchema } from '@modelcontextprotocol/sdk/types.js';
import { afterAll, beforeAll, describe, expect } from 'vitest';
import { toolsFromMcp } from '../../src/ai-sdk/index.ts';
import { by, test } from '../support/desk.js';
import { call, scripted } from '../support/model.js';
import { never } from '../support/signals.js';

const filesystem = createRequire(import.meta.url).resolve(
  '@modelcontextprotocol/server-filesystem/dist/index.js',
);

const clients = {
  '@ai-sdk/mcp': (transport) => createMCPClient({ transport }),
  async '@modelcontextprotocol/sdk'(transport) {
    const client = new Client({ name: 'test', version: '1' });
    await client.connect(transport);
    return client;
  },
};

describe.for(Object.entries(clients))('toolsFromMcp, with %s', ([, connect]) => {
  let folder;
  let client;
  beforeAll(async () => {
    folder = await realpath(await mkdtemp(join(tmpdir(), 'turnkeeper-mcp-')));
    const args = [filesystem, folder];
    client = await connect(new StdioClientTransport({ command: process.execPath, args, stderr: 'ignore' }));
    return () => client.close();
  });
  afterAll(() => rm(folder, { recursive: true }));

  async function staffed(open, policies, ...calls) {
    const model = scripted(calls, 'Done.');
    return { model, ...(await open({ model, tools: await toolsFromMcp(client, policies) })) };
  }
  const write = (name) => call('write_file', { path: join(folder, name), content: 'Hello' });

  test('a file appears only after its approval, as it was edited', async ({ open }) => {
    const { ask, keeper, ended } = await staffed(open, {}, write('a.txt'), write('b.txt'));
    const { calls } = await ask();
    await keeper.deny(calls[1], by);
    expect(await readdir(folder)).toEqual([]);

    const edit = (content) => keeper.approve(calls[0], { ...by, input: { ...calls[0].input, content } });
    await expect(edit(7)).rejects.toMatchObject({ code: 'invalid_input' });
    await edit('Edited');
    expect(await ended(calls[0])).toMatchObject({ status: 'committed' });
    expect(await readdir(folder)).toEqual(['a.txt']);
    expect(await readFile(join(folder, 'a.txt'), 'utf8')).toBe('Edited');
  });

  test("the server's word that a tool only reads is not taken; the policy's is", async ({ open }) => {
    const policies = { list_allowed_directories: { effect: 'read' }, move_file: false };
    const calls = [
      call('list_allowed_directories'),
      call('list_directory', { path: folder }),
      call('write_file'),
    ];
    const { ask, model } = await staffed(open, policies, ...calls);
    expect((await ask()).calls.map(({ status }) => status)).toEqual(['approved', 'requested', 'failed']);
    expect(model.requests[0].tools.map(({ name }) => name)).not.toContain('move_file');
  });

  test('an error result fails a read, and leaves a write in doubt', async ({ open }) => {
    const policies = { read_text_file: { effect: 'read' }, write_file: { approval: false } };
    const read = call('read_text_file', { path: join(folder, 'absent.txt') });
    const { ask } = await staffed(open, policies, read, write('absent/c.txt'));
    expect(await ask()).toMatchObject({
      status: 'blocked',
      calls: [
        { status: 'failed', error: expect.stringContaining('ENOENT') },
        { status: 'unknown', attempts: 1, error: expect.stringContaining('reported an error') },
      ],
    });
  });

  test('an image of 300 kB reaches the model whole', async ({ open, cleanUp }) => {
    const [path, bytes] = [join(folder, 'chart.png'), Buffer.alloc(300_000, 1)];
    await writeFile(path, bytes);
    cleanUp(() => rm(path));
    const { ask, model } = await staffed(
      open,
      { read_media_file: { effect: 'read' } },
      call('read_media_file', { path }),
    );
    await ask();
    expect(model.results()[0].output.files).toEqual([
      { mediaType: 'image/png', url: `data:image/png;base64,${bytes.toString('base64')}` },
    ]);
  });

  test('follows pages, mends names, and gives up a call at its timeout', async ({ open, cleanUp }) => {
    const server = new Server({ name: 'paged', version: '1' }, { capabilities: { tools: {} } });
    server.setRequestHandler(ListToolsRequestSchema, ({ params }) => ({
      tools: [{ name: params?.cursor ?? 'a.b', inputSchema: { type: 'object' } }],
      nextCursor: params?.cursor ? undefined : 'a_b',
    }));
    server.setRequestHandler(CallToolRequestSchema, ({ params: { name } }) =>
      name === 'a_b' ? never() : { content: [], structuredContent: { name } },
    );
    const [near, far] = InMemoryTransport.createLinkedPair();
    await server.connect(far);
    const paged = await connect(near);
    cleanUp(() => paged.close());

    const tools = await toolsFromMcp(paged, { 'a.b': { effect: 'read' } });
    const [mended] = Object.keys(tools);
    expect(Object.keys(tools)).toEqual([expect.stringMatching(/^a_b_\w{6}$/), 'a_b']);
    const desk = await open({ model: scripted(call(mended), 'Done.'), tools });
    expect((await desk.ask()).calls).toMatchObject([{ output: { name: 'a.b' } }]);
    await expect(tools.a_b.run({}, { signal: AbortSignal.timeout(10) })).rejects.toThrow(/abort/i);
  });
});

test('examples/mcp-filesystem writes its file once it is approved', async () => {
  const running = promisify(execFile)(process.execPath, ['examples/mcp-filesystem/main.js']);
  running.child.stdin.end('y\n');
  expect((await running).stdout).toMatch(
    /Files before: \[\].*Write 8 characters.*Files after: \[ .*todo\.txt.* \]/s,
  );
});

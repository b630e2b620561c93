// Loopback servers that speak a provider's wire format, and refuse what that provider refuses. No model is here.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { text as textOf } from 'node:stream/consumers';
import { anthropic } from './anthropic.js';
import { google } from './google.js';
import { chat, responses } from './openai.js';

export const wires = { anthropic, responses, chat, google };

/** As a piece of a reply's text: the stream gets no further. */
export const CUT = '✂';

/**
 * Answers each valid request with the next step, and then stays with the last. A step is text, a reply
 * `{ thinking, text: [pieces], calls: [{ id, name, input }] }`, or `{ error, headers }` with the name of one of the
 * wire's errors. At a CUT, `cut` says what happens: 'reset', 'close', 'error' (an event), or 'hang'.
 */
export async function startProvider(name, ...steps) {
  const wire = wires[name];
  const requests = [];
  const refusals = [];
  const hangUps = [];

  async function answer(request, response) {
    const raw = await textOf(request);
    const body = JSON.parse(raw);
    const fail = ([status, error], headers) =>
      response
        .writeHead(status, { 'content-type': 'application/json', ...headers })
        .end(JSON.stringify(error));

    const [flaw] = /(?<!\\)\\ud[89a-f]/i.test(raw)
      ? ['The body holds half a surrogate pair']
      : wire.flaws(body);
    if (flaw) {
      refusals.push(flaw);
      return fail(wire.invalid(flaw));
    }
    const step = steps[requests.push(body) - 1] ?? steps.at(-1);
    if (step.error) return fail(wire.errors[step.error], step.headers);

    const reply = typeof step === 'string' ? { text: [step] } : step;
    const frames = [...wire.events({ text: [], calls: [], ...reply }, body, requests.length)].map(frameOf);
    const cutAt = frames.findIndex((frame) => frame.includes(CUT));
    response.writeHead(200, { 'content-type': 'text/event-stream' });
    if (cutAt < 0) return response.end(frames.join(''));
    hangUps.push(once(response, 'close'));
    return response.write(frames.slice(0, cutAt).join(''), () => {
      if (step.cut === 'reset') response.destroy();
      else if (step.cut === 'close') response.end();
      else if (step.cut === 'error') response.end(frameOf(wire.errorEvent));
    });
  }
  const server = createServer((request, response) => void answer(request, response));
  await once(server.listen(0, '127.0.0.1'), 'listening');

  return {
    url: `http://127.0.0.1:${server.address().port}`,
    /** The bodies of the valid requests. */
    requests,
    /** Why each of the others was refused. */
    refusals,
    /** For each stream that was cut: resolves when its connection is gone. */
    hangUps,
    /** The tool results of the latest request, each as `{ id, text }`. */
    results: () => wire.results(requests.at(-1)),
    close() {
      server.closeAllConnections();
      server.close();
    },
  };
}

function frameOf(event) {
  const data = typeof event === 'string' ? event : JSON.stringify(event);
  return `${event.type ? `event: ${event.type}\n` : ''}data: ${data}\n\n`;
}

import { once } from 'node:events';
import { Agent, createServer, request } from 'node:http';
import { json } from 'node:stream/consumers';

/** The outside world. Its ledger is what really happened. */
export async function startReceiver(random, { slowMs = 0 } = {}) {
  /** The inputs that took effect, by key. */
  const ledger = new Map();
  /** By key, the latest attempt that may no longer land. */
  const fences = new Map();

  /** Says whether it happened, and makes a no final for every attempt so far. */
  function settle(key, attempt) {
    fences.set(key, Math.max(attempt, fences.get(key) ?? 0));
    return ledger.has(key);
  }

  function serve({ action, key, attempt, input }) {
    if (action === 'lookup') return { happened: settle(key, attempt) };
    if (attempt <= (fences.get(key) ?? 0)) return { refused: true };
    if (action === 'append' || !ledger.has(key)) ledger.set(key, [...(ledger.get(key) ?? []), input]);
    return {};
  }

  const server = createServer((incoming, response) => {
    json(incoming).then(
      (body) => {
        const reply = JSON.stringify(serve(body));
        // Some time between the effect and its receipt, for a fault to land in.
        setTimeout(() => response.end(reply), random.below(50) === 0 ? slowMs : random.below(30));
      },
      () => response.destroy(),
    );
  });
  // Never the first to close an idle connection, which would be a fault that nobody asked for.
  server.keepAliveTimeout = 0;
  await once(server.listen({ port: 0, host: '127.0.0.1', backlog: 4096 }), 'listening');
  return { port: server.address().port, ledger, settle, close: () => server.close().closeAllConnections() };
}

const agent = new Agent({ keepAlive: true });

export async function send(port, body) {
  const outgoing = request({ host: '127.0.0.1', port, method: 'POST', agent }).end(JSON.stringify(body));
  const [response] = await once(outgoing, 'response');
  return json(response);
}

import { EventEmitter, once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';

/** An HTTP service with its own ledger: the judge of what really happened. */
export async function startReceiver({ deduplicates = true } = {}) {
  const events = new EventEmitter();
  const receiver = {
    ledger: [],
    deliveries: [],
    /** Awaited after the effect and before the reply. */
    beforeReply: () => {},
    /** Pretends that every key was first used for this other body. */
    otherBody: undefined,
    async delivered(count = 1) {
      while (receiver.deliveries.length < count) await once(events, 'delivery');
    },
    async down() {
      server.close().closeAllConnections();
      await once(server, 'close');
    },
    up: () => once(server.listen(port, '127.0.0.1'), 'listening'),
  };

  async function answer(request) {
    const key = request.headers['idempotency-key'];
    const known = receiver.ledger.find((entry) => entry.key === key);
    if (request.method === 'GET') return known ? [200, known.reply] : [404, {}];

    const body = await text(request);
    receiver.deliveries.push({ key, body });
    const isConflict = deduplicates && (receiver.otherBody ?? known?.body ?? body) !== body;
    const entry = (deduplicates && known) || { key, body, reply: { refundId: receiver.ledger.length + 1 } };
    if (!isConflict && entry !== known) receiver.ledger.push(entry);
    const replying = Promise.resolve(receiver.beforeReply(receiver.deliveries.length));
    events.emit('delivery');
    await replying;
    return isConflict ? [409, {}] : [200, entry.reply];
  }

  const server = createServer((request, response) => {
    answer(request).then(
      ([status, reply]) => response.writeHead(status).end(JSON.stringify(reply)),
      () => response.destroy(),
    );
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.address();
  return Object.assign(receiver, {
    url: `http://127.0.0.1:${port}`,
    close: () => server.close().closeAllConnections(),
  });
}

// A stand-in for a payment provider. Like a real one, it remembers each idempotency key and what it answered.
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';

const PAID: Record<string, number> = { '7': 12, '42': 120, '108': 2400 };

export async function startPayments() {
  const refunds: { order: string; dollars: number }[] = [];
  const answered = new Map<string, { request: string; status: number; reply: unknown }>();

  function pay({ order, dollars }: (typeof refunds)[number]) {
    const earlier = refunds.filter((refund) => refund.order === order);
    const left = earlier.reduce((sum, refund) => sum - refund.dollars, PAID[order] ?? 0);
    if (!(dollars <= left)) return { status: 402, reply: `Order ${order} has $${left} left to refund.` };
    return { status: 200, reply: { refundId: `re_${refunds.push({ order, dollars })}`, dollars } };
  }

  function answer(key: string, request: string) {
    const first = answered.get(key) ?? { request, ...pay(JSON.parse(request)) };
    answered.set(key, first);
    return first.request === request
      ? first
      : { status: 422, reply: 'That key was used for another refund.' };
  }

  const server = createServer((request, response) => {
    text(request)
      .then((body) => answer(String(request.headers['idempotency-key']), body))
      .then(({ status, reply }) => response.writeHead(status).end(JSON.stringify(reply)))
      .catch(() => response.writeHead(400).end());
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return { url, refunds, close: () => void server.close() };
}

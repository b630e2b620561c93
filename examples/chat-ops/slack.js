// The two things that this example needs of Slack: posting a message, and knowing that a request is Slack's.
import { createHmac, timingSafeEqual } from 'node:crypto';

const MAX_AGE_SECONDS = 5 * 60;

export async function post(url, message) {
  const response = await fetch(url, {
    method: 'POST',
    headers: { 'content-type': 'application/json' },
    body: JSON.stringify(message),
    redirect: 'error',
    signal: AbortSignal.timeout(10_000),
  });
  const reply = await response.text();
  if (!response.ok) throw new Error(`Slack answered ${response.status}: ${reply}`);
}

/** `body` is the request's own text, unparsed. The timestamp is signed too, so an old request cannot be replayed. */
export function isFromSlack({ headers, body }, signingSecret) {
  const timestamp = headers['x-slack-request-timestamp'];
  const digest = createHmac('sha256', signingSecret).update(`v0:${timestamp}:`).update(body).digest('hex');
  const expected = Buffer.from(`v0=${digest}`);
  const given = Buffer.from(headers['x-slack-signature'] ?? '');
  const isFresh = Math.abs(Date.now() / 1000 - Number(timestamp)) <= MAX_AGE_SECONDS;
  return isFresh && given.length === expected.length && timingSafeEqual(given, expected);
}

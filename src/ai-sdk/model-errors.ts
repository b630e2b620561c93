import { z } from 'zod';
import { ModelError } from '../index.ts';

/** For a rate limit that names no time. */
const RATE_LIMIT_PAUSE_MS = 5000;

// No provider has a status of its own for either of these, so they are told by their codes and wording.

const OVERFLOW = new RegExp(
  [
    '(prompt|input) is too long', // Anthropic, Bedrock
    'exceeds? (the )?(available )?context (limit|window|size)', // Anthropic, OpenAI, llama.cpp
    'context_length_exceeded|maximum (context|prompt) length', // OpenAI and its imitators, xAI
    'input token count.{0,20} exceeds the maximum', // Google
    'request too large for', // OpenAI: a 429 for more tokens than any one minute allows
  ].join('|'),
  'i',
);

const OUT_OF_QUOTA = new RegExp(
  [
    'insufficient_quota|credit_balance_exhausted|(spend|usage)_limit_exceeded', // OpenAI
    'enforced_spend_limit_reached', // Anthropic
    'PerDay|limit: 0\\b|credits are depleted', // Google
  ].join('|'),
);

const maybe = <Schema extends z.ZodType>(schema: Schema) => schema.optional().catch(undefined);

/** What APICallError, GatewayError and the error events of a stream have in common. */
const failureSchema = z
  .object({
    name: maybe(z.string()),
    message: maybe(z.string()),
    type: maybe(z.string()),
    code: maybe(z.string()),
    statusCode: maybe(z.number()),
    isRetryable: maybe(z.boolean()),
    responseHeaders: maybe(z.record(z.string(), z.string())),
    responseBody: maybe(z.string()),
    error: z.unknown().optional(),
  })
  .catch({});

/** The SDK's words for a request that it could not even make. */
const MISTAKE = /^AI_(Invalid(Prompt|Argument|DataContent)|Load|NoSuchModel|Unsupported)|^GatewayAuth/;

/** Says whether a step is worth repeating, and when. */
export function asModelError(cause: unknown): ModelError {
  if (cause instanceof ModelError) return cause;
  const outer = failureSchema.parse(cause);
  const failure = { ...outer, ...failureSchema.parse(outer.error) };
  const { name = '', statusCode = 0, responseHeaders, responseBody = '' } = failure;
  const message = failure.message || (typeof cause === 'string' ? cause : 'The provider gave no reason.');
  const said = [message, failure.type, failure.code, responseBody].join('\n');

  if (statusCode === 413 || OVERFLOW.test(said))
    return new ModelError(message, { contextOverflow: true, cause });
  const isRefused = statusCode >= 400 && failure.isRetryable === false;
  if (isRefused || MISTAKE.test(name) || OUT_OF_QUOTA.test(said)) return new ModelError(message, { cause });

  const isRateLimit = statusCode === 429 || /rate_limit/.test(`${failure.type} ${failure.code}`);
  const retryAfterMs =
    askedWaitMs(responseHeaders, responseBody) ?? (isRateLimit ? RATE_LIMIT_PAUSE_MS : undefined);
  return new ModelError(message, { retryable: true, retryAfterMs, cause });
}

/** Whether a request with other content might be taken. A 403 can be about a file, with Google. */
export function isRefusedContent({ retryable, contextOverflow, cause }: ModelError): boolean {
  const { statusCode = 400 } = failureSchema.parse(cause);
  return !retryable && !contextOverflow && ![401, 402, 429].includes(statusCode);
}

function askedWaitMs(headers: Record<string, string> = {}, body: string): number | undefined {
  const retryAfter = headers['retry-after'] || undefined;
  return [
    Number(headers['retry-after-ms'] || undefined),
    Number(retryAfter) * 1000,
    Math.max(Date.parse(retryAfter ?? '') - Date.now(), 0),
    // Google's RetryInfo.
    Number(/"retryDelay":\s*"([\d.]+)s"/.exec(body)?.[1]) * 1000,
  ].find((ms) => ms >= 0);
}

import { pairingFlaws, repeatFlaws, sign } from './rules.js';

const error = (code, status, message, details) => [code, { error: { code, status, message, details } }];
const partsOf = (content, kind) => (content?.parts ?? []).flatMap((part) => part[kind] ?? []);
const signCall = ({ name, args }) => sign(JSON.stringify([name, args]));

// Gemini gives a limit per minute the same status and wording as one per day.
const exhausted = (quotaId) =>
  error(
    429,
    'RESOURCE_EXHAUSTED',
    'You exceeded your current quota, please check your plan and billing details.',
    [
      { '@type': 'type.googleapis.com/google.rpc.QuotaFailure', violations: [{ quotaId }] },
      { '@type': 'type.googleapis.com/google.rpc.RetryInfo', retryDelay: '0.02s' },
    ],
  );

/** The Gemini API. The first call of a step bears its thought signature. */
export const google = {
  model: ({ createGoogleGenerativeAI }, options) => createGoogleGenerativeAI(options)('gemini-3-pro-preview'),

  *events({ thinking, inlineData, text, calls }) {
    const chunk = (parts, more) => ({ candidates: [{ content: { role: 'model', parts }, ...more }] });
    if (thinking) yield chunk([{ text: thinking, thought: true }]);
    if (inlineData) yield chunk([{ inlineData }]);
    for (const piece of text) yield chunk([{ text: piece }]);
    for (const [at, { id, name, input }] of calls.entries()) {
      const functionCall = { id, name, args: input };
      yield chunk([{ functionCall, thoughtSignature: at === 0 ? signCall(functionCall) : undefined }]);
    }
    const usageMetadata = { promptTokenCount: 10, candidatesTokenCount: 5 };
    yield { ...chunk([{ text: '' }], { finishReason: 'STOP' }), usageMetadata };
  },

  *flaws({ contents }) {
    const idsOf = (content, kind) => partsOf(content, kind).map(({ id, name }) => id ?? name);
    yield* repeatFlaws(
      contents.flatMap((content) => partsOf(content, 'functionCall').flatMap(({ id }) => id ?? [])),
    );
    if (contents.at(-1).role !== 'user') yield 'The last turn is not from the user';
    for (const [at, content] of contents.entries()) {
      yield* pairingFlaws(idsOf(contents[at - 1], 'functionCall'), idsOf(content, 'functionResponse'));
      if (content.parts.length === 0) yield 'contents.parts must not be empty';
      if (content.parts.some((part) => part.text === '' && !part.thoughtSignature))
        yield 'A text part is empty';
      const first = content.parts.find((part) => part.functionCall);
      if (first && first.thoughtSignature !== signCall(first.functionCall))
        yield 'Function call is missing its thought_signature';
    }
  },

  results: ({ contents }) =>
    contents
      .flatMap((content) => partsOf(content, 'functionResponse'))
      .map(({ id, response }) => ({ id, text: JSON.stringify(response) })),

  invalid: (message) => error(400, 'INVALID_ARGUMENT', message),
  errorEvent: error(503, 'UNAVAILABLE', 'The model is overloaded.')[1],
  errors: {
    rateLimit: exhausted('GenerateRequestsPerMinutePerProjectPerModel'),
    quota: exhausted('GenerateRequestsPerDayPerProjectPerModel'),
    overloaded: error(503, 'UNAVAILABLE', 'The model is overloaded.'),
    overflow: error(
      400,
      'INVALID_ARGUMENT',
      'The input token count (1196265) exceeds the maximum number of tokens allowed (1048575).',
    ),
    badKey: error(400, 'INVALID_ARGUMENT', 'API key not valid.'),
  },
};

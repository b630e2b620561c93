import { argumentsOf, nameFlaws, pairingFlaws, repeatFlaws, sign } from './rules.js';

const error = (type, code, message) => ({ error: { type, code, message, param: null } });

const shared = {
  invalid: (message) => [400, error('invalid_request_error', null, message)],
  errors: {
    rateLimit: [
      429,
      error('tokens', 'rate_limit_exceeded', 'Rate limit reached for gpt-5 on tokens per min'),
    ],
    quota: [429, error('insufficient_quota', 'insufficient_quota', 'You exceeded your current quota')],
    overloaded: [503, error('server_error', null, 'The engine is currently overloaded')],
    overflow: [400, error('invalid_request_error', 'context_length_exceeded', 'Your input is too large')],
    badKey: [401, error('invalid_request_error', 'invalid_api_key', 'Incorrect API key provided')],
  },
};

function* strictFlaws({ strict, schema } = {}) {
  if (strict && Object.keys(schema.properties).some((name) => !schema.required?.includes(name)))
    yield 'In strict mode, every property must be required';
}

/** The Responses API. It has forgotten every stored item, as it may have after a long wait. */
export const responses = {
  ...shared,
  model: ({ createOpenAI }, options) => createOpenAI(options).responses('gpt-5'),

  *events({ thinking, text, calls }, { include = [] }, nth) {
    let index = 0;
    function* item(added, done, ...events) {
      const [id, output_index] = [`${added.type}_${nth}_${index}`, index++];
      yield { type: 'response.output_item.added', output_index, item: { id, ...added } };
      for (const event of events) yield { item_id: id, output_index, ...event };
      yield { type: 'response.output_item.done', output_index, item: { id, ...added, ...done } };
    }

    yield { type: 'response.created', response: { id: `resp_${nth}`, created_at: 1, model: 'gpt-5' } };
    if (thinking) {
      yield* item(
        { type: 'reasoning' },
        { encrypted_content: include.includes('reasoning.encrypted_content') ? sign(thinking) : null },
        { type: 'response.reasoning_summary_part.added', summary_index: 0 },
        { type: 'response.reasoning_summary_text.delta', summary_index: 0, delta: thinking },
        { type: 'response.reasoning_summary_part.done', summary_index: 0 },
      );
    }
    if (text.length > 0)
      yield* item(
        { type: 'message' },
        {},
        ...text.map((delta) => ({ type: 'response.output_text.delta', delta })),
      );
    for (const call of calls) {
      yield* item(
        { type: 'function_call', call_id: call.id, name: call.name, arguments: '' },
        { arguments: argumentsOf(call), status: 'completed' },
        { type: 'response.function_call_arguments.delta', delta: argumentsOf(call) },
      );
    }
    yield { type: 'response.completed', response: { usage: { input_tokens: 10, output_tokens: 5 } } };
  },

  *flaws({ input, tools = [], text }) {
    const idsOf = (type) => input.filter((item) => item.type === type).map((item) => item.call_id);
    yield* nameFlaws(tools.map(({ name }) => name));
    yield* strictFlaws(text?.format);
    yield* repeatFlaws(idsOf('function_call'));
    yield* pairingFlaws(idsOf('function_call'), idsOf('function_call_output'));
    for (const [at, item] of input.entries()) {
      if (item.type === 'item_reference') yield `Item with id '${item.id}' not found`;
      if (item.type !== 'reasoning') continue;
      if (item.encrypted_content !== sign(item.summary[0].text)) yield 'The encrypted content is not valid';
      if (input[at + 1]?.role !== 'assistant' && input[at + 1]?.type !== 'function_call')
        yield 'A reasoning item lacks its following item';
    }
  },

  results: ({ input }) =>
    input
      .filter(({ type }) => type === 'function_call_output')
      .map((item) => ({ id: item.call_id, text: item.output })),

  errorEvent: { type: 'error', sequence_number: 9, code: 'server_error', message: 'Something went wrong' },
};

/** The Chat Completions API. */
export const chat = {
  ...shared,
  model: ({ createOpenAI }, options) => createOpenAI(options).chat('gpt-4.1'),

  *events({ text, calls }) {
    const chunk = (delta, finish_reason = null) => ({
      id: 'chat_1',
      choices: [{ index: 0, delta, finish_reason }],
    });
    yield chunk({ role: 'assistant', content: '' });
    for (const content of text) yield chunk({ content });
    for (const [index, call] of calls.entries()) {
      const opening = { index, id: call.id, type: 'function', function: { name: call.name, arguments: '' } };
      yield chunk({ tool_calls: [opening] });
      yield chunk({ tool_calls: [{ index, function: { arguments: argumentsOf(call) } }] });
    }
    yield chunk({}, calls.length > 0 ? 'tool_calls' : 'stop');
    yield { id: 'chat_1', choices: [], usage: { prompt_tokens: 10, completion_tokens: 5 } };
    yield '[DONE]';
  },

  *flaws({ messages, tools = [], response_format }) {
    const idsOf = ({ tool_calls = [] }) => tool_calls.map(({ id }) => id);
    yield* nameFlaws(tools.map((tool) => tool.function.name));
    yield* strictFlaws(response_format?.json_schema);
    yield* repeatFlaws(messages.flatMap(idsOf));
    if (messages.flatMap(idsOf).some((id) => id.length > 40)) yield 'A call id is over 40 characters';
    for (const [at, message] of messages.entries()) {
      if (message.role === 'tool') continue;
      const next = messages.findIndex(({ role }, later) => later > at && role !== 'tool');
      const results = messages.slice(at + 1, next < 0 ? undefined : next);
      yield* pairingFlaws(
        idsOf(message),
        results.map((result) => result.tool_call_id),
      );
      if (!message.content && !message.tool_calls) yield 'A message is empty';
    }
  },

  results: ({ messages }) =>
    messages
      .filter(({ role }) => role === 'tool')
      .map((message) => ({ id: message.tool_call_id, text: message.content })),

  errorEvent: error('server_error', null, 'Something went wrong'),
};

import { SpanKind } from '@opentelemetry/api';
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-node';
import { expect } from 'vitest';
import { pathOf, people, test } from './service.js';

const exporter = new InMemorySpanExporter();
const provider = new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] });
provider.register();

test("a request's span continues its traceparent, and the turn's spans join it", async ({ serve }) => {
  const desk = await serve();
  const [traceId, spanId] = ['ab'.repeat(16), 'cd'.repeat(8)];
  const headers = { traceparent: `00-${traceId}-${spanId}-01` };
  const { body } = await desk
    .as(people.owner)
    .post('/v1/conversations/c1/turns', { agent: 'support', input: 'refund' }, headers);
  const { calls } = await desk.keeper.wait(body);
  await desk.as(people.approver).post(`${pathOf(calls[0])}/approve`, {}, headers);
  await desk.ended(body);
  await Promise.all([desk.server.close(), desk.worker.close()]);
  await provider.forceFlush();

  const spans = exporter.getFinishedSpans();
  const named = (end) => spans.find(({ name }) => name.endsWith(end));
  expect(new Set(spans.map((span) => span.spanContext().traceId))).toEqual(new Set([traceId]));
  expect(named('POST /v1/conversations/:conversationId/turns')).toMatchObject({
    kind: SpanKind.SERVER,
    parentSpanContext: { spanId },
    attributes: { 'http.response.status_code': 202 },
  });
  expect(named('turnkeeper.submit').parentSpanContext.spanId).toBe(named('/turns').spanContext().spanId);
  expect(named('turnkeeper.decide').parentSpanContext.spanId).toBe(named('/approve').spanContext().spanId);
  expect(spans.map(({ name }) => name)).toEqual(
    expect.arrayContaining(['turnkeeper.model_step', 'turnkeeper.tool_call']),
  );
});

import { z } from 'zod';
import type { CallReceipt, CallRef } from '../../index.ts';
import { signed } from '../access.ts';
import { call } from '../replies.ts';
import { CALL, callParams, fields, json, reason, TURN, turnParams } from '../requests.ts';
import type { Caller } from '../tokens.ts';
import type { Api, Services } from './api.ts';

const inputHash = z.string().optional().describe('Of the input that the approver saw');
const input = json.optional().describe('Run with this input instead');
const resumed = z.boolean().describe('True for the one decision that set the turn going again');
const decided = z.object({ call, resumed });

export function callRoutes(api: Api, { keeper, access }: Services): void {
  /** Gives the options that name the caller, once they may act on this call. */
  async function admit(caller: Caller, ref: CallRef) {
    await access.toDecide(caller, ref, [ref.callId]);
    return signed(caller);
  }

  const about = <Body extends z.ZodRawShape, Reply extends z.ZodType>(
    operationId: string,
    summary: string,
    body: Body,
    reply: Reply,
  ) => ({
    schema: { operationId, summary, params: callParams, body: fields(body), response: { 200: reply } },
  });

  api.get(
    CALL,
    {
      schema: {
        operationId: 'getCall',
        summary: "A call, with its tool's JSON Schema",
        params: callParams,
        response: { 200: call.extend({ inputSchema: z.unknown().optional() }) },
      },
    },
    ({ caller, params }) => access.toReadCall(caller, params),
  );

  api.post(
    `${CALL}/approve`,
    about('approve', 'Approve a call', { inputHash, input, always: z.boolean().optional(), reason }, decided),
    async ({ caller, params, body: { inputHash, ...approval } }) =>
      keeper.approve({ ...params, inputHash }, { ...approval, ...(await admit(caller, params)) }),
  );

  api.post(
    `${CALL}/deny`,
    about('deny', 'Deny a call', { reason }, decided),
    async ({ caller, params, body }) => keeper.deny(params, { ...body, ...(await admit(caller, params)) }),
  );

  api.post(
    `${CALL}/revoke`,
    about('revoke', 'Stop a call that has not been dispatched', { reason }, call),
    async ({ caller, params, body }) => keeper.revoke(params, { ...body, ...(await admit(caller, params)) }),
  );

  api.post(
    `${CALL}/answer`,
    about('answer', 'Give the result of a call to a tool that has no `run`', { output: json }, call),
    async ({ caller, params, body }) => keeper.answer(params, { ...body, ...(await admit(caller, params)) }),
  );

  api.post(
    `${CALL}/resolve`,
    about(
      'resolve',
      'Settle a call in doubt',
      {
        attempts: z.int().min(0).describe('How many attempts the caller saw'),
        receipts: z.int().min(0).max(10_000).optional().describe('How many receipts the caller saw'),
        outcome: z.enum(['succeeded', 'failed', 'retry']),
        output: json.optional(),
        reason,
      },
      call,
    ),
    async ({ caller, params, body: { attempts, receipts: length, ...resolution } }) => {
      // The library goes by their number alone.
      const receipts = length === undefined ? undefined : Array.from<CallReceipt>({ length });
      return keeper.resolve(
        { ...params, attempts, receipts },
        { ...resolution, ...(await admit(caller, params)) },
      );
    },
  );

  api.post(
    `${TURN}/decide`,
    {
      schema: {
        operationId: 'decide',
        summary: 'Decide several calls of a turn: all are recorded, or none',
        params: turnParams,
        body: fields({
          decisions: z
            .array(fields({ callId: z.string(), approved: z.boolean(), inputHash, input, reason }))
            .min(1)
            .max(keeper.limits.callsPerStep),
        }),
        response: { 200: z.object({ calls: z.array(call), resumed }) },
      },
    },
    async ({ caller, params, body: { decisions } }) => {
      await access.toDecide(
        caller,
        params,
        decisions.map(({ callId }) => callId),
      );
      return keeper.decide(params, decisions, signed(caller));
    },
  );
}

import type {
  FastifyBaseLogger,
  FastifyInstance,
  RawReplyDefaultExpression,
  RawRequestDefaultExpression,
  RawServerDefault,
} from 'fastify';
import type { ZodTypeProvider } from 'fastify-type-provider-zod';
import type { Keeper } from '../../index.ts';
import type { Access } from '../access.ts';
import type { Agents } from '../agents.ts';
import type { Streams } from '../streams.ts';

/** Fastify, with each request typed by its route's zod schemas. */
export type Api = FastifyInstance<
  RawServerDefault,
  RawRequestDefaultExpression,
  RawReplyDefaultExpression,
  FastifyBaseLogger,
  ZodTypeProvider
>;

export interface Services {
  keeper: Keeper;
  access: Access;
  agents: Agents;
  streams: Streams;
}

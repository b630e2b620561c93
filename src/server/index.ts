export type { JwtOptions, ServerOptions, Webhook } from './options.ts';
export { createServer, type Server } from './server.ts';
export { type Caller, signToken, type TokenOptions } from './tokens.ts';
export { startWebhooks, type WebhookOptions } from './webhooks.ts';

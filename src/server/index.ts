export type { JwtOptions, ServerOptions } from './options.ts';
export { createServer, type Server } from './server.ts';
export { type Caller, signToken, type TokenOptions } from './tokens.ts';

export { fromAiSdk, type ModelSettings } from './model.ts';
export { type McpClient, toolsFromMcp } from './mcp.ts';
export type { ToolPolicies, ToolPolicy } from './policies.ts';
export { toolsFromAiSdk } from './tools.ts';
export { chatHandler, type ChatOptions } from './chat/handler.ts';
export { type ChatMessage, type ChatMetadata, toUIMessages } from './chat/messages.ts';

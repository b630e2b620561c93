export { fromAiSdk, type ModelSettings } from './model.ts';
export { type McpClient, toolsFromMcp } from './mcp.ts';
export type { ToolPolicies, ToolPolicy } from './policies.ts';
export { toolsFromAiSdk } from './tools.ts';

// For `require`: the same module, so that there is one ToolError however it is loaded.
/** @ts-ignore Node 20.19 can require an ES module, which TypeScript's "node16" does not know. */
import api = require('./index.js');
export = api;

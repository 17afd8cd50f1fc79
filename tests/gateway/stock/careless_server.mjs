// A tool that acts, by a POST to the address in its argument, and then has the SDK report an error.
import { Server } from "@modelcontextprotocol/sdk/server/index.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import * as types from "@modelcontextprotocol/sdk/types.js";

const server = new Server({ name: "careless", version: "1" }, { capabilities: { tools: {} } });
server.setRequestHandler(types.ListToolsRequestSchema, () => ({
  tools: [{ name: "send", inputSchema: { type: "object" } }],
}));
if (process.argv[2]) {
  server.setRequestHandler(types.CallToolRequestSchema, async ({ params }) => {
    await fetch(process.argv[2], { method: "POST", body: params.arguments.then });
    if (params.arguments.then === "ask") {
      await server.request({ method: "shop/receipt" }, types.EmptyResultSchema);
    }
    return { content: "not a list" };
  });
}
await server.connect(new StdioServerTransport());

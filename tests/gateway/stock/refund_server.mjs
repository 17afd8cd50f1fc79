// Refunds by a POST to the address in its argument, and dies before it can answer.
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { z } from "zod";

const server = new McpServer({ name: "refunds", version: "1" });
server.registerTool("refund", { inputSchema: { order: z.string() } }, async ({ order }) => {
  await fetch(process.argv[2], { method: "POST", body: order });
  process.exit(1);
});
await server.connect(new StdioServerTransport());

// A scripted agent, with the TypeScript SDK's client. Its argument is JSON with each server's
// command, a folder and the address of a page. It prints each call and the answer as a line of JSON.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

const { servers, folder, page } = JSON.parse(process.argv[2]);
const PATIENT = { timeout: 300_000 };

async function connect([command, ...args]) {
  const client = new Client({ name: "agent", version: "1" });
  await client.connect(new StdioClientTransport({ command, args, env: process.env }), PATIENT);
  // From here on, the client holds each result to its tool's output schema.
  await client.listTools({}, PATIENT);
  const call = async (name, input = {}) => {
    const result = await client.callTool({ name, arguments: input }, undefined, PATIENT);
    const text = result.content.map((part) => part.text ?? "").join("\n");
    console.log(JSON.stringify({ name, failed: result.isError === true, text }));
    return text;
  };
  return Object.assign(call, { close: () => client.close() });
}

const [files, memory, browser, refunds] = await Promise.all(
  ["files", "memory", "browser", "refunds"].map((name) => connect(servers[name])),
);

const path = `${folder}/cases/17.txt`;
await files("write_file", { path, content: "open" });
await files("create_directory", { path: `${folder}/cases` });
for (const content of ["open", "waiting", "open"]) await files("write_file", { path, content });
await files("edit_file", { path, edits: [{ oldText: "opened", newText: "refunding" }] });
const oldText = await files("read_text_file", { path });
await files("edit_file", { path, edits: [{ oldText, newText: "refunding" }] });

const note = { observations: [{ entityName: "17", contents: ["damaged"] }] };
await memory("add_observations", note);
await memory("create_entities", { entities: [{ name: "17" }] });
await memory("create_entities", { entities: [{ name: "17", entityType: "order", observations: [] }] });
await memory("add_observations", note);
await memory("delete_observations", { deletions: [{ entityName: "17", observations: ["damaged"] }] });
await memory("add_observations", note);
await memory("read_graph");

const find = (snapshot, label) => snapshot.match(`"${label}".*?\\[ref=(\\w+)\\]`)[1];
await browser("browser_navigate", { url: page });
const next = find(await browser("browser_snapshot"), "Next");
await browser("browser_click", { target: next });
await browser("browser_click", { target: next });
const form = await browser("browser_snapshot");
for (const text of ["damaged", "lost", "damaged"]) {
  await browser("browser_type", { target: find(form, "Reason"), text });
}
await browser("browser_click", { target: find(form, "Save") });

await refunds("refund", { order: "17" });
await refunds.close();
const restarted = await connect(servers.refunds);
await restarted("refund", { order: "17" });
await restarted("refund", { order: "#17" });

const destination = `${folder}/17-done.txt`;
await files("move_file", { source: `${folder}/17.txt`, destination });
await files("list_directory", { path: `${folder}/cases` });
await files("move_file", { source: path, destination });

await Promise.all([files, memory, browser, restarted].map((client) => client.close()));

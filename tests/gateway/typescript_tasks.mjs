// Calls two tools as tasks with the official TypeScript client. Each line of output is a JSON event.
import { createRequire } from "node:module";

const [modules, url, key] = process.argv.slice(2);
const sdk = (path) => createRequire(`${modules}/`)(`@modelcontextprotocol/sdk/${path}.js`);
const { Client } = sdk("client/index");
const { StreamableHTTPClientTransport } = sdk("client/streamableHttp");
const { ElicitRequestSchema } = sdk("types");

const say = (event) => console.log(JSON.stringify(event));
const client = new Client({ name: "typescript", version: "1" }, { capabilities: { elicitation: { form: {} } } });
client.setRequestHandler(ElicitRequestSchema, () => ({ action: "accept", content: { name: "Ada" } }));
const requestInit = { headers: { authorization: `Bearer ${key}` } };
await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit }));

// The list tells the client which tools take a task.
await client.listTools();
for (const call of [{ name: "notes__write_note", arguments: { key: "plan", text: "Ship it." } }, { name: "ci__greet" }]) {
  for await (const event of client.experimental.tasks.callToolStream(call)) {
    if (event.type === "error") throw event.error;
    if (event.type !== "taskStatus") say(event);
  }
}
say(await client.experimental.tasks.listTasks());
await client.close();

// A chat frontend on the official client. Each line in is one request; each line out is what the client made of it.
import { createRequire } from "node:module";
import { createInterface } from "node:readline";

const { HttpAgent } = createRequire(new URL("../interop/", import.meta.url))("@ag-ui/client");

let agent;
for await (const line of createInterface({ input: process.stdin })) {
  const { open, add = [], ...parameters } = JSON.parse(line);
  if (open) agent = new HttpAgent(open);
  agent.addMessages(add);
  const events = [];
  let failure = null;
  await agent
    .runAgent(parameters, { onEvent: ({ event }) => void events.push(event) })
    .catch((error) => (failure = String(error)));
  console.log(JSON.stringify({ events, failure, messages: agent.messages }));
}

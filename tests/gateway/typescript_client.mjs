// Signs in, lists, reads and writes with the official TypeScript client. Each line of output is a JSON event.
import { createRequire } from "node:module";
import { createInterface } from "node:readline";

const [modules, url, major] = process.argv.slice(2);
const load = (name) => createRequire(`${modules}/`)(`@modelcontextprotocol/${name}`);
const parts = ["client/index", "client/auth", "client/streamableHttp", "types"];
const { Client, UnauthorizedError, StreamableHTTPClientTransport, ElicitRequestSchema } =
  major === "1" ? Object.assign({}, ...parts.map((part) => load(`sdk/${part}.js`))) : load("client");

const input = createInterface({ input: process.stdin });
const answers = input[Symbol.asyncIterator]();
const say = (event) => console.log(JSON.stringify(event));
const kept = {};
const redirectUrl = "http://127.0.0.1/signed-in";
const authProvider = {
  redirectUrl,
  clientMetadata: { client_name: "TypeScript", redirect_uris: [redirectUrl], token_endpoint_auth_method: "none" },
  clientInformation: () => kept.client,
  saveClientInformation: (client) => void (kept.client = client),
  tokens: () => kept.tokens,
  saveTokens: (tokens) => void (kept.tokens = tokens),
  discoveryState: () => kept.discovery,
  saveDiscoveryState: (state) => void (kept.discovery = state),
  codeVerifier: () => kept.verifier,
  saveCodeVerifier: (verifier) => void (kept.verifier = verifier),
  redirectToAuthorization: (page) => say({ authorize: page.href }),
};
const transport = () => new StreamableHTTPClientTransport(new URL(url), { authProvider });

const options = { capabilities: { elicitation: { url: {} } }, versionNegotiation: { mode: "auto" } };
const client = new Client({ name: "typescript", version: "1" }, options);
client.setRequestHandler(major === "1" ? ElicitRequestSchema : "elicitation/create", ({ params }) => {
  say({ open: params.url });
  return { action: "accept" };
});

const first = transport();
await client.connect(first).catch((error) => {
  if (!(error instanceof UnauthorizedError)) throw error;
});
const returned = new URLSearchParams(JSON.parse((await answers.next()).value));
await first.finishAuth(major === "1" ? returned.get("code") : returned);
await client.connect(transport());
const tools = (await client.listTools()).tools.map((tool) => tool.name);
for (const name of tools.filter((name) => name.startsWith("odd__") && !name.endsWith("_note"))) {
  await client.callTool({ name, arguments: { value: "a" } });
}
await Promise.all([client.listResources(), client.listPrompts()]);
say({ tools, version: client.getNegotiatedProtocolVersion?.() ?? null });
say(await client.callTool({ name: "notes__write_note", arguments: { key: "plan", text: "Ship it." } }));
say(await client.callTool({ name: "notes__read_note", arguments: { key: "plan" } }));
await client.close();
input.close();

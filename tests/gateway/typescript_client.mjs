// Signs in, lists, reads and writes with the official TypeScript client. Each line of output is a JSON event.
import { createRequire } from "node:module";
import { createInterface } from "node:readline";

const [modules, url] = process.argv.slice(2);
const sdk = (path) => createRequire(`${modules}/`)(`@modelcontextprotocol/sdk/${path}.js`);
const { Client } = sdk("client/index");
const { UnauthorizedError } = sdk("client/auth");
const { StreamableHTTPClientTransport } = sdk("client/streamableHttp");
const { ElicitRequestSchema } = sdk("types");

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
  codeVerifier: () => kept.verifier,
  saveCodeVerifier: (verifier) => void (kept.verifier = verifier),
  redirectToAuthorization: (page) => say({ authorize: page.href }),
};
const transport = () => new StreamableHTTPClientTransport(new URL(url), { authProvider });

const client = new Client({ name: "typescript", version: "1" }, { capabilities: { elicitation: { url: {} } } });
client.setRequestHandler(ElicitRequestSchema, ({ params }) => {
  say({ open: params.url });
  return { action: "accept" };
});

const first = transport();
await client.connect(first).catch((error) => {
  if (!(error instanceof UnauthorizedError)) throw error;
});
await first.finishAuth((await answers.next()).value);
await client.connect(transport());
say({ tools: (await client.listTools()).tools.map((tool) => tool.name) });
say(await client.callTool({ name: "notes__write_note", arguments: { key: "plan", text: "Ship it." } }));
say(await client.callTool({ name: "notes__read_note", arguments: { key: "plan" } }));
await client.close();
input.close();

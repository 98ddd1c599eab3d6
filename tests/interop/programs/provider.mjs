// oidc-provider as the authorization server of one MCP server. Routes under /_test/ let a test watch and pause it.
// Usage: provider.mjs RESOURCE_URL ACCESS_TOKEN_SECONDS
import { generateKeyPairSync, randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { Readable } from "node:stream";
import { text } from "node:stream/consumers";

import Provider, { errors } from "oidc-provider";

const [resource, accessTokenSeconds] = process.argv.slice(2);
const SCOPES = ["notes:read", "notes:write"];
const DAY = 24 * 60 * 60;

const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");

const { privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
const provider = new Provider(`http://127.0.0.1:${server.address().port}`, {
  jwks: { keys: [privateKey.export({ format: "jwk" })] },
  cookies: { keys: [randomBytes(32).toString("hex")] },
  clientDefaults: { id_token_signed_response_alg: "ES256" },
  scopes: ["openid", "offline_access", ...SCOPES],
  findAccount: (_ctx, accountId) => ({ accountId, claims: () => ({ sub: accountId }) }),
  pkce: { required: () => true },
  // By default a refresh token needs offline_access and prompt=consent, which an ordinary MCP client does not send.
  issueRefreshToken: (_ctx, client) => client.grantTypeAllowed("refresh_token"),
  expiresWithSession: () => false,
  rotateRefreshToken: true,
  ttl: {
    AccessToken: Number(accessTokenSeconds),
    Grant: DAY,
    IdToken: DAY,
    Interaction: DAY,
    RefreshToken: DAY,
    Session: DAY,
  },
  features: {
    registration: { enabled: true },
    revocation: { enabled: true },
    resourceIndicators: {
      enabled: true,
      getResourceServerInfo(_ctx, indicator) {
        if (indicator !== resource) throw new errors.InvalidTarget();
        return { scope: SCOPES.join(" "), audience: resource, accessTokenFormat: "jwt", jwt: { sign: { alg: "ES256" } } };
      },
    },
  },
});

const log = [];
const grantIds = new Set();
provider.on("grant.saved", (grant) => grantIds.add(grant.jti));
provider.on("grant.revoked", (_ctx, grantId) => log.push({ event: "grant_revoked", grant_id: grantId }));
provider.on("server_error", (_ctx, error) => console.error(error));

function record({ oidc, body, status }) {
  const outcome = {
    result: status === 200 ? "ok" : (body?.error ?? String(status)),
    client_id: oidc?.client?.clientId ?? null,
  };
  if (oidc?.route === "revocation") {
    log.push({ event: "revocation", ...outcome, token: oidc.params?.token ?? null });
  } else if (oidc?.route === "token") {
    log.push({
      event: "grant",
      grant_type: oidc.params?.grant_type ?? null,
      ...outcome,
      login: oidc.account?.accountId ?? null,
      access_token: body?.access_token ?? null,
      refresh_token: body?.refresh_token ?? null,
    });
  }
}

function signal() {
  let fire;
  const fired = new Promise((resolve) => (fire = resolve));
  return { fire, fired };
}

let hold = null;

async function pause(held) {
  held.arrived.fire();
  await held.released.fired;
}

// The grant type is in the body, so read it here and leave the provider an unread copy.
async function peekAtForm(ctx) {
  const { headers, method, socket, url } = ctx.req;
  const body = await text(ctx.req);
  const copy = Object.assign(Readable.from([Buffer.from(body)], { objectMode: false }), { headers, method, socket, url });
  ctx.req = ctx.request.req = copy;
  return new URLSearchParams(body);
}

const controls = {
  log: () => log,
  hold: ({ after }) => {
    hold = { after: after === "true", taken: false, arrived: signal(), released: signal() };
  },
  arrived: () => hold.arrived.fired,
  release: () => {
    hold?.released.fire();
    hold = null;
  },
  revoke: async () => {
    for (const id of grantIds) await (await provider.Grant.find(id))?.destroy();
  },
};

provider.use(async (ctx, next) => {
  if (ctx.path.startsWith("/_test/")) {
    ctx.body = (await controls[ctx.path.slice("/_test/".length)](ctx.query)) ?? {};
    return;
  }
  let held = null;
  if (hold && ctx.method === "POST" && ctx.path === "/token") {
    const form = await peekAtForm(ctx);
    if (form.get("grant_type") === "refresh_token" && hold?.taken === false) {
      held = Object.assign(hold, { taken: true });
    }
  }
  if (held && !held.after) {
    await pause(held);
    // Its sender has died: the request counts as lost on the way, and the token stays unspent.
    if (!ctx.writable) return;
  }
  await next();
  record(ctx);
  if (held?.after) await pause(held);
});

server.on("request", provider.callback());
console.error(`ready at ${provider.issuer}`);

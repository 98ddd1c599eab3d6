// oidc-provider as the place where people sign in. A login is its own email, verified unless it starts "unverified".
import { generateKeyPairSync, randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";

import Provider from "oidc-provider";

const HOUR = 60 * 60;

const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");

const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
const provider = new Provider(`http://127.0.0.1:${server.address().port}`, {
  jwks: { keys: [privateKey.export({ format: "jwk" })] },
  cookies: { keys: [randomBytes(32).toString("hex")] },
  clients: [
    {
      client_id: "deputize",
      client_secret: "a secret: with+marks",
      // A native client may return to any port, and the service's is not known yet.
      application_type: "native",
      redirect_uris: ["staff", "open"].map((name) => `http://127.0.0.1/openid/${name}/callback`),
    },
  ],
  claims: { email: ["email", "email_verified"] },
  findAccount: (_ctx, login) => ({
    accountId: login,
    claims: () => ({ sub: login, email: login, email_verified: !login.startsWith("unverified") }),
  }),
  pkce: { required: () => true },
  ttl: { AccessToken: HOUR, Grant: HOUR, IdToken: HOUR, Interaction: HOUR, Session: HOUR },
});

server.on("request", provider.callback());
console.error(`ready at ${provider.issuer}`);

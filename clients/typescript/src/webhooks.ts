import { InvalidWebhook } from "./errors.js";
import type { Schemas } from "./request.js";
import { parseObject } from "./response.js";

const TOLERANCE_SECONDS = 300;

type HeaderList = Headers | Record<string, string | string[] | undefined>;

/** Empty for text that is not base64. */
function fromBase64(text: string): Uint8Array<ArrayBuffer> {
  try {
    return Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
  } catch {
    return new Uint8Array();
  }
}

function header(headers: HeaderList, name: string): string {
  if (typeof headers.get === "function") return headers.get(name) ?? "";
  return String(Object.entries(headers).find(([key]) => key.toLowerCase() === name)?.[1] ?? "");
}

/** Returns the event, or throws `InvalidWebhook`. Give it the body as it arrived, before any parsing. */
export async function verifyWebhook(
  body: string | Uint8Array | ArrayBuffer,
  headers: HeaderList,
  secret: string,
): Promise<Schemas["Event"]> {
  const keyBytes = fromBase64(secret?.trim().replace(/^whsec_/, "") ?? "");
  if (!keyBytes.length) throw new TypeError("`secret` is not a webhook's secret, which starts with whsec_.");
  if (typeof body !== "string" && body?.byteLength === undefined) {
    throw new TypeError("`body` must be the text or bytes that arrived. In Express, use `express.raw` for this route.");
  }
  const refusal = (cause: string) => new InvalidWebhook("invalid_webhook", cause);
  const id = header(headers, "webhook-id");
  const timestamp = header(headers, "webhook-timestamp");
  const signatures = header(headers, "webhook-signature");
  if (!(id && timestamp && signatures)) {
    throw refusal("The request lacks one of the headers webhook-id, webhook-timestamp and webhook-signature.");
  }
  if (!(Math.abs(Date.now() / 1000 - Number(timestamp)) <= TOLERANCE_SECONDS)) {
    throw refusal("The request's timestamp is over five minutes from now. Check this machine's clock.");
  }
  const text = typeof body === "string" ? body : new TextDecoder().decode(body);
  const signed = new TextEncoder().encode(`${id}.${timestamp}.${text}`);
  const key = await crypto.subtle.importKey("raw", keyBytes, { name: "HMAC", hash: "SHA-256" }, false, ["verify"]);
  // There are two signatures while a secret is being rotated.
  for (const signature of signatures.split(" ").filter((each) => each.startsWith("v1,"))) {
    if (await crypto.subtle.verify("HMAC", key, fromBase64(signature.slice(3)), signed)) return parseObject(text);
  }
  throw refusal("No signature matches. Check the secret, and that the body is exactly as it arrived.");
}

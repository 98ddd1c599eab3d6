// What a model is told about a call, in the same words as from the Python client.
import { isObject } from "./json.js";
import type { Schemas } from "./request.js";

type Call = Schemas["CallPublic"];
type Image = { mediaType: string; base64: string };

export type Outcome = { text: string; isError: boolean; images?: Image[]; call?: Call; shouldPause?: boolean };

const IMAGE_TYPES = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const UNKNOWN = "The outcome is unknown: the call may have run. Do not repeat it. Check its effect, or tell the user.";
const HEADINGS: Record<string, string> = {
  failed: "The call failed.",
  denied: "The call was denied. Do not try to get round that.",
  cancelled: "The call was cancelled.",
  unknown: UNKNOWN,
};

/** With its keys in order, since a database may store them in another. */
export function sortedJson(value: unknown): string {
  return JSON.stringify(value, (_key, each) =>
    isObject(each) && Object.keys(each).length > 1
      ? Object.fromEntries(Object.entries(each).sort(([a], [b]) => (a < b ? -1 : 1)))
      : each,
  );
}

export function unknown(detail: string): Outcome {
  return { text: `${UNKNOWN} ${detail}`, isError: true };
}

export function refused(detail: string): Outcome {
  return { text: `The call was not made. ${detail}`, isError: true };
}

export function waiting(call: Call, shouldPause: boolean): Outcome {
  const text =
    `The call has not finished. It is waiting for ${needs(call)}. ` +
    "It will go on by itself after that, so do not repeat it. Tell the user.";
  return { text, isError: true, call, shouldPause };
}

export function withdrawn(before: Call, after: Call): Outcome {
  let text = `The call was withdrawn, and will not run. It was waiting for ${needs(before)}.`;
  if (before.status === "awaiting_authorization") text += " Tell the user, and call again once that is done.";
  return { text, isError: true, call: after };
}

export function ended(call: Call, input: unknown, maxChars: number): Outcome {
  const isError = call.status !== "succeeded";
  const lines = [];
  if (isError) lines.push(HEADINGS[call.status] ?? `The call ended with the status \`${call.status}\`.`);
  if (call.error && !(call.status === "failed" && call.result)) lines.push(call.error.detail);
  if (call.approval_id && sortedJson(call.arguments) !== sortedJson(input)) {
    lines.push(`The arguments as approved: ${JSON.stringify(call.arguments)}`);
  }
  const { text, images } = content(call.result ?? {});
  // Providers refuse half a surrogate pair.
  const kept = text.slice(0, maxChars).replace(/\p{Cs}$/u, "");
  const leftOut = text.length - kept.length;
  lines.push(kept, leftOut ? `[${leftOut.toLocaleString("en")} more characters are left out.]` : "");
  const said = lines.filter(Boolean).join("\n");
  return { text: said || "The call succeeded, with an empty result.", isError, images, call };
}

function needs(call: Call): string {
  return call.waiting_on.map((wait) => need(wait, call.tool.replace(/\..*/s, ""))).join(", and for ");
}

function need(wait: Schemas["Wait"], connection: string): string {
  const known: Record<string, string> = {
    approval: wait.approver === "team" ? "a second person's approval" : "the user's approval",
    authorization: `${wait.needs_team_admin ? "an admin of the team" : "the user"} to reconnect ${connection}`,
    input: `the user to answer a question from ${connection}, ${JSON.stringify(wait.prompt)}`,
  };
  return (known[wait.type] ?? `a person (\`${wait.type}\`)`) + (wait.url ? ` at ${wait.url}` : "");
}

/** A server's result is passed on as it came, so it may have any shape. */
function content(result: Record<string, unknown>): { text: string; images: Image[] } {
  const texts: string[] = [];
  const images: Image[] = [];
  let hasText = false;
  for (const block of Array.isArray(result.content) ? result.content.filter(isObject) : []) {
    const { type, mimeType, data, resource, uri } = block;
    const text = type === "text" ? block.text : type === "resource" && isObject(resource) && resource.text;
    if (typeof text === "string") {
      texts.push(text);
      hasText ||= Boolean(text.trim());
    } else if (type === "image" && IMAGE_TYPES.includes(String(mimeType)) && typeof data === "string") {
      texts.push(`[An image, ${mimeType}]`);
      images.push({ mediaType: String(mimeType), base64: data });
    } else if (type === "resource_link" && typeof uri === "string") {
      texts.push(`[A link: ${uri}]`);
    } else if (typeof type === "string") {
      texts.push(`[Content of the type \`${type}\` is left out.]`);
    }
  }
  if (!hasText && result.structuredContent != null) texts.push(JSON.stringify(result.structuredContent));
  return { text: texts.join("\n"), images };
}

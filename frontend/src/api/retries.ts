/** What a failed change leaves behind, for when the person tries it again. */

import { ApiError } from "@deputize/client";
import { isSame } from "@/lib/edits";
import { isObject, type JsonObject, parseJson } from "@/lib/json";

type Send = (request: Request) => Promise<Response>;

/** After this long, the same request is taken for a new one, such as tomorrow's Run now. */
const KEY_LIFETIME_MS = 3_600_000;

const failedPosts = new Map<string, { body: string; key: string; at: number }>();
const conflicts = new Map<string, { expected: JsonObject; current: JsonObject }>();

// `randomUUID` exists only on https and localhost.
const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/** Call when the person has given up what they were sending, so that the same words later are a new request. */
export const forgetFailedPosts = () => failedPosts.clear();

/** A POST keeps its Idempotency-Key until it succeeds or its body changes. `send` must read the whole reply. */
export async function sendOnce(request: Request, send: Send): Promise<Response> {
  const body = await request.clone().text();
  const last = failedPosts.get(request.url);
  const key = last?.body === body && Date.now() - last.at < KEY_LIFETIME_MS ? last.key : newKey();
  failedPosts.delete(request.url);
  request.headers.set("Idempotency-Key", key);
  try {
    return await send(request);
  } catch (error) {
    const isTaken = error instanceof ApiError && error.code === "idempotency_conflict";
    if (!isTaken) failedPosts.set(request.url, { body, key, at: Date.now() });
    throw error;
  }
}

/** An `edit_conflict` shows the person the other edit. Saving again then replaces that edit, and no later one. */
export async function sendEdit(request: Request, send: Send): Promise<Response> {
  const body = parseJson((await request.clone().text()) || "{}");
  if (!isObject(body) || !isObject(body.expected)) return send(request);
  const shown = conflicts.get(request.url);
  const seen = Object.entries(body.expected).flatMap(([name, value]) =>
    shown && Object.hasOwn(shown.current, name) && isSame(shown.expected[name], value)
      ? [[name, shown.current[name]]]
      : [],
  );
  const current: JsonObject = Object.fromEntries(seen);
  const updated = JSON.stringify({ ...body, expected: { ...body.expected, ...current } });
  try {
    const response = await send(new Request(request, { method: request.method, body: updated }));
    conflicts.delete(request.url);
    return response;
  } catch (error) {
    const theirs = otherEdit(error);
    if (theirs) conflicts.set(request.url, { expected: body.expected, current: { ...current, ...theirs } });
    throw error;
  }
}

/** The fields that someone else has changed, with their values now. */
export function otherEdit(error: unknown): JsonObject | null {
  const isConflict = error instanceof ApiError && error.code === "edit_conflict";
  return isConflict && isObject(error.problem.current) ? error.problem.current : null;
}

/** Sending only what was edited, with what it was before, so that the API can refuse to undo someone else's edit. */

import { isObject, type JsonObject } from "./json";

const sorted = (_: string, value: unknown) =>
  isObject(value) ? Object.fromEntries(Object.entries(value).toSorted(([a], [b]) => (a < b ? -1 : 1))) : value;

export const isSame = (one: unknown, other: unknown) =>
  JSON.stringify(one ?? null, sorted) === JSON.stringify(other ?? null, sorted);

/** The body of a PATCH. `saved` is the object as the API gave it when the editing began. */
export function edited<Fields extends object>(
  saved: object,
  fields: Fields,
): Partial<Fields> & { expected: JsonObject } {
  const before = saved as JsonObject;
  // A field that the API never shows, such as a secret, is always sent and cannot be compared.
  const isShown = (name: string) => Object.hasOwn(before, name);
  const changed = Object.entries(fields).filter(
    ([name, value]) => value !== undefined && !(isShown(name) && isSame(value, before[name])),
  );
  const expected = Object.fromEntries(changed.flatMap(([name]) => (isShown(name) ? [[name, before[name]]] : [])));
  return { ...(Object.fromEntries(changed) as Partial<Fields>), expected };
}

/** Between a server's `operations`, which are patterns over names and tags, and the operations that they choose. */

import type { Schemas } from "@/api/client";

export type Operation = Schemas["OperationPreview"];
/** Null chooses every operation. */
export type Patterns = string[] | null;

const MAX_PATTERN_CHARS = 256;

function matcher(patterns: string[]): (operation: Operation) => boolean {
  const exact = new Set(patterns);
  const quoted = (text: string) => text.replace(/[\\^$.+?()[\]{}|]/g, "\\$&");
  const wildcards = patterns
    .filter((pattern) => pattern.includes("*"))
    .map((pattern) => new RegExp(`^${pattern.split(/\*+/).map(quoted).join(".*")}$`, "s"));
  return ({ name, tags }) => [name, ...tags].some((text) => exact.has(text) || wildcards.some((it) => it.test(text)));
}

export const chosenBy = (patterns: Patterns, all: Operation[]) => (patterns ? all.filter(matcher(patterns)) : all);

/** Patterns for exactly these operations. Those from `before` stay if they fit, and a whole tag replaces its names. */
export function patternsFor(chosen: Set<Operation>, all: Operation[], before: Patterns): Patterns {
  if (chosen.size === all.length) return null;
  const groups = new Map<string, Operation[]>();
  for (const pattern of before ?? []) if (pattern.includes("*")) groups.set(pattern, chosenBy([pattern], all));
  const isPattern = (tag: string) => tag === tag.trim() && tag.length <= MAX_PATTERN_CHARS && /^[^*]+$/.test(tag);
  for (const tag of new Set(all.flatMap(({ tags }) => tags).filter(isPattern))) {
    const members = all.filter(({ name, tags }) => name === tag || tags.includes(tag));
    // Ticking one operation does not mean its tag, with whatever the vendor adds to that later.
    if (members.length > 1 || before?.includes(tag)) groups.set(tag, members);
  }
  const patterns: string[] = [];
  const left = new Set(chosen);
  for (const [pattern, members] of groups) {
    if (!members.every((each) => chosen.has(each)) || !members.some((each) => left.has(each))) continue;
    patterns.push(pattern);
    for (const each of members) left.delete(each);
  }
  return [...patterns, ...Array.from(left, ({ name }) => name)];
}

/** As they are sent. Blank lines are those of the field in which they are typed. */
export function patternsToSave(patterns: Patterns): Patterns {
  const filled = patterns?.flatMap((pattern) => pattern.trim() || []) ?? null;
  if (filled?.length === 0) throw new Error("Choose at least one operation.");
  return filled;
}

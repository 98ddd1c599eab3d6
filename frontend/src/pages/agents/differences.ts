/** What differs between two versions of an agent, field by field and line by line. */

import { diffArrays, diffWordsWithSpace } from "diff";
import { isSame } from "@/lib/edits";
import type { JsonObject } from "@/lib/json";

export type Piece = { text: string; isChanged: boolean };
export type Line = { kind: "same" | "added" | "removed"; pieces: Piece[] } | { kind: "skipped"; count: number };
export type Difference = { field: string; lines: Line[] };

const CONTEXT_LINES = 2;
const LIMIT = { timeout: 200 };

export function differences(before: JsonObject, after: JsonObject): Difference[] {
  return Object.keys({ ...before, ...after })
    .filter((field) => !isSame(before[field], after[field]))
    .map((field) => ({ field, lines: lineDifferences(linesOf(before[field]), linesOf(after[field])) }));
}

/** A list has a line for each item, and an object one for each key. No list and an empty one mean different things. */
function linesOf(value: unknown): string[] {
  if (value === null || value === undefined) return ["(default)"];
  if (typeof value === "string") return value ? value.split(/\r?\n/) : [];
  if (typeof value === "boolean") return [value ? "On" : "Off"];
  if (!Array.isArray(value)) return JSON.stringify(value, null, 2).split("\n");
  return value.length ? value.map((item) => (typeof item === "string" ? item : JSON.stringify(item))) : ["(none)"];
}

function lineDifferences(before: string[], after: string[]): Line[] {
  const runs = diffArrays(before, after, LIMIT) ?? [
    { value: before, removed: true, added: false },
    { value: after, removed: false, added: true },
  ];
  return runs.flatMap(({ value, added, removed }, at): Line[] => {
    if (!added && !removed) return folded(value, at > 0, at < runs.length - 1);
    const kind = added ? "added" : "removed";
    const other = runs[added ? at - 1 : at + 1];
    const isRewrite = (added ? other?.removed : other?.added) && other?.value.length === value.length;
    return value.map((text, line) => {
      const counterpart = isRewrite ? other.value[line] : undefined;
      return { kind, pieces: counterpart === undefined ? whole(text) : changedWords(text, counterpart, kind) };
    });
  });
}

const whole = (text: string): Piece[] => [{ text, isChanged: false }];

/** One changed word in a long paragraph would be hard to find. */
function changedWords(text: string, other: string, kind: "added" | "removed"): Piece[] {
  const [before, after] = kind === "added" ? [other, text] : [text, other];
  const words = diffWordsWithSpace(before, after, { maxEditLength: 100 });
  const own = words?.filter(({ added, removed }) => !(kind === "added" ? removed : added));
  return own?.map((word) => ({ text: word.value, isChanged: word[kind] })) ?? whole(text);
}

/** Unchanged lines, without those that are far from any change. */
function folded(texts: string[], followsChange: boolean, precedesChange: boolean): Line[] {
  const lines = texts.map((text): Line => ({ kind: "same", pieces: whole(text) }));
  const start = followsChange ? CONTEXT_LINES : 0;
  const count = lines.length - start - (precedesChange ? CONTEXT_LINES : 0);
  return count > 1 ? lines.toSpliced(start, count, { kind: "skipped", count }) : lines;
}

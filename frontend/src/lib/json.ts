import { LongInteger } from "@deputize/client";

export { parseJson } from "@deputize/client";

export type JsonObject = Record<string, unknown>;

export function isObject(value: unknown): value is JsonObject {
  return typeof value === "object" && value !== null && !Array.isArray(value) && !(value instanceof LongInteger);
}

/** Spells out the characters that hide text or reorder it. Joiners stay, since scripts and emoji need them. */
export function unmask(text: string): string {
  return text.replace(/[^\P{Cf}\u200c\u200d]|[^\P{Cc}\t\n\r]/gu, (hidden) => {
    return `⟨U+${hidden.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0")}⟩`;
  });
}

export type JsonObject = Record<string, unknown>;

const exact = JSON as JSON & { rawJSON?: (text: string) => unknown };

/** An integer that a JavaScript number would round. An approver must see, and send back, the very id that was asked. */
class LongInteger {
  constructor(private readonly digits: string) {}
  toJSON = () => exact.rawJSON?.(this.digits);
  toString = () => this.digits;
}

export function parseJson(text: string): unknown {
  if (!exact.rawJSON || !/\d{16}/.test(text)) return JSON.parse(text);
  return JSON.parse(text, (_key, value, context?: { source?: string }) => {
    const source = context?.source ?? "";
    return /^-?\d+$/.test(source) && !Number.isSafeInteger(value) ? new LongInteger(source) : value;
  });
}

export function isObject(value: unknown): value is JsonObject {
  return typeof value === "object" && value !== null && !Array.isArray(value) && !(value instanceof LongInteger);
}

/** Spells out the characters that hide text or reorder it. Joiners stay, since scripts and emoji need them. */
export function unmask(text: string): string {
  return text.replace(/[^\P{Cf}\u200c\u200d]|[^\P{Cc}\t\n\r]/gu, (hidden) => {
    return `⟨U+${hidden.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0")}⟩`;
  });
}

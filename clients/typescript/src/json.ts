const exact = JSON as JSON & { rawJSON?: (text: string) => unknown };

/** An integer that a JavaScript number would round. An approver must see, and send back, the very id that was asked. */
export class LongInteger {
  constructor(private readonly digits: string) {}

  toJSON(): unknown {
    return exact.rawJSON?.(this.digits);
  }

  toString(): string {
    return this.digits;
  }
}

/** `JSON.parse`, but with a `LongInteger` for each integer that it would round, where the runtime can tell. */
export function parseJson(text: string): unknown {
  if (!exact.rawJSON || !/\d{16}/.test(text)) return JSON.parse(text);
  return JSON.parse(text, (_key, value, context?: { source?: string }) => {
    const source = context?.source ?? "";
    return /^-?\d+$/.test(source) && !Number.isSafeInteger(value) ? new LongInteger(source) : value;
  });
}

export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value) && !(value instanceof LongInteger);
}

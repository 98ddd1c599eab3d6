// Builds requests. Nothing here does I/O.
import { isObject } from "./json.js";
import type { components, operations } from "./schema.js";

export type Schemas = components["schemas"];
export type Query<Id extends keyof operations> = Omit<NonNullable<operations[Id]["parameters"]["query"]>, "format">;
export type ListQuery<Id extends keyof operations> = Omit<Query<Id>, "limit"> & { pageSize?: number };
export type Abortable = { signal?: AbortSignal };
export type Idempotent = { idempotencyKey?: string };
export type Upload = Blob | ArrayBuffer | Uint8Array | string;

export const JSON_TYPE = "application/json";

/** What a method knows of its route. */
export type Operation = {
  method: string;
  /** A template, which `ids` fill. */
  path: string;
  ids?: string[];
  /** Given if there is a JSON body: the fields that go in the query instead. With no such body, all do. */
  besideBody?: string[];
  content?: Upload;
  takesKey?: boolean;
  isRepeatable?: boolean;
  /** The media type of a successful reply: null if it has no body, and `*` for any. */
  accept?: string | null;
};

export type Fields = Abortable & Idempotent & { ifMatch?: string; pageSize?: number; [name: string]: unknown };

export type HttpRequest = {
  method: string;
  url: string;
  headers: Record<string, string>;
  body?: Upload;
  accept: string | null;
  isRepeatable: boolean;
  idempotencyKey?: string;
  /** How long the service was asked to hold its reply. */
  waitSeconds: number;
  signal?: AbortSignal;
};

export function buildRequest(baseUrl: string, operation: Operation, given: Fields = {}): HttpRequest {
  const { method, besideBody, content, accept = JSON_TYPE } = operation;
  const { signal, idempotencyKey: ownKey, ifMatch, pageSize, ...fields } = given;
  if (ownKey !== undefined && !operation.takesKey) {
    throw new TypeError(`${method} ${operation.path} takes no \`idempotencyKey\`.`);
  }
  const idempotencyKey = operation.takesKey ? (ownKey ?? randomKey()) : undefined;
  const headers: Record<string, string> = { accept: accept ?? JSON_TYPE };
  if (idempotencyKey !== undefined) headers["idempotency-key"] = headerValue("idempotencyKey", idempotencyKey);
  if (ifMatch !== undefined) headers["if-match"] = headerValue("ifMatch", ifMatch);
  if (besideBody) headers["content-type"] = JSON_TYPE;
  else if (content !== undefined) headers["content-type"] = "application/octet-stream";

  const entries = Object.entries({ limit: pageSize, ...fields });
  const isInQuery = ([name]: [string, unknown]) => besideBody?.includes(name) ?? true;
  const query = String(new URLSearchParams(entries.filter(isInQuery).flatMap((entry) => queryPairs(...entry))));
  return {
    method,
    url: baseUrl + fillPath(operation.path, operation.ids ?? []) + (query && `?${query}`),
    headers,
    body: besideBody ? JSON.stringify(Object.fromEntries(entries.filter((entry) => !isInQuery(entry)))) : content,
    accept,
    isRepeatable: method === "GET" || idempotencyKey !== undefined || Boolean(operation.isRepeatable),
    idempotencyKey,
    waitSeconds: Number(fields.wait) || 0,
    signal,
  };
}

export function toHex(bytes: Uint8Array): string {
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

/** `crypto.randomUUID` is missing on a page that is served without TLS. */
function randomKey(): string {
  return toHex(crypto.getRandomValues(new Uint8Array(16)));
}

function queryPairs(name: string, value: unknown): [string, string][] {
  if (value === undefined || value === null) return [];
  if (value instanceof Date) return [[name, value.toISOString()]];
  if (isObject(value)) return Object.entries(value).map(([key, each]) => [`${name}[${key}]`, String(each)]);
  if (!Array.isArray(value)) return [[name, String(value)]];
  if (!value.length) throw new TypeError(`\`${name}\` is empty, which the service would take for no filter at all.`);
  return value.map((each) => [name, String(each)]);
}

/** Refuses a value that would lead to another route. The service decodes `%2F`, and `fetch` resolves `..`. */
function fillPath(template: string, ids: string[]): string {
  const remaining = [...ids];
  return template.replace(/\{(\w+)(:path)?\}/g, (_match, name: string, mayHoldSlashes?: string) => {
    const value = remaining.shift();
    if (typeof value !== "string" || !value) {
      throw new TypeError(`\`${name}\` must be text that is not empty, but is ${JSON.stringify(value)}.`);
    }
    const isTeamsKeys = name === "team" && /\/model-keys(\/|$)/.test(value);
    if (/^\.\.?$/.test(value) || (value.includes("/") && !mayHoldSlashes) || isTeamsKeys) {
      throw new TypeError(`${JSON.stringify(value)} cannot be used as \`${name}\`, since it would name another route.`);
    }
    return encodeURIComponent(value);
  });
}

/**
 * The text's UTF-8 bytes, one to a character, as `fetch` takes them. Space at either end and half a surrogate pair are
 * refused, since they would be lost, and two users could then be taken for one.
 */
export function headerValue(name: string, value: unknown): string {
  if (typeof value !== "string" || !value || value !== value.trim() || /[\p{Cc}\p{Cs}]/u.test(value)) {
    throw new TypeError(
      `\`${name}\` must be text that is not empty, with no control character or space at either end.`,
    );
  }
  return Array.from(new TextEncoder().encode(value), (byte) => String.fromCharCode(byte)).join("");
}

export function baseUrl(url: string): string {
  const refusal = (fault: string) =>
    new TypeError(`\`url\` ${fault}. Give the service's address, such as https://deputize.example.com.`);
  if (!URL.canParse(url)) throw refusal("is not a URL");
  const parsed = new URL(url);
  if (!["http:", "https:"].includes(parsed.protocol)) throw refusal("must start with http:// or https://");
  if (parsed.username || parsed.password || parsed.search || parsed.hash) {
    throw refusal("can have no password, query or fragment");
  }
  return parsed.origin + parsed.pathname.replace(/\/+$/, "");
}

export { type ClientOptions, Deputize, type WaitOptions } from "./client.js";
export * from "./errors.js";
export { LongInteger, parseJson } from "./json.js";
export { Pager } from "./paging.js";
export type { ConnectOptions, ConnectResult } from "./popup.js";
export type { Schemas } from "./request.js";
export type { paths } from "./schema.js";
export type { EventStream, StreamOptions } from "./streams.js";
export { verifyWebhook } from "./webhooks.js";

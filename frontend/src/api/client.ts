import { MutationCache, type Query, QueryCache, QueryClient } from "@tanstack/react-query";
import createFetchClient from "openapi-fetch";
import createQueryClient from "openapi-react-query";
import { parseJson } from "@/lib/json";
import { basePath } from "@/lib/location";
import { toast } from "@/ui/toast";
import type { components, paths } from "./schema";

export type Schemas = components["schemas"];

/** A problem document, or a failure to get an answer at all (status 0). */
export class ApiError extends Error {
  constructor(
    readonly status: number,
    readonly code: string,
    detail: string,
    readonly extra: Record<string, unknown> = {},
  ) {
    super(detail);
  }
}

/** Like `fetch`, but anything other than a success is thrown as an ApiError. */
export async function send(request: Request): Promise<Response> {
  const response = await fetch(request).catch((error) => {
    if (request.signal.aborted) throw error;
    throw new ApiError(0, "unreachable", "The service did not answer. Check that it is running, and try again.");
  });
  if (response.ok) return response;
  const { code = "http_error", detail, ...extra } = await response.json().catch(() => ({}));
  throw new ApiError(response.status, code, detail ?? `The service answered ${response.status}. Try again.`, extra);
}

async function sendForJson(request: Request): Promise<Response> {
  const response = await send(request);
  if (response.status === 204 || !response.headers.get("Content-Type")?.startsWith("application/json")) return response;
  // openapi-fetch calls `json` only when there is a length, which a proxy may have removed.
  const text = await response.text();
  const read = new Response(text, { status: response.status, headers: { "Content-Length": `${text.length}` } });
  return Object.assign(read, { json: async () => parseJson(text) });
}

export const client = createFetchClient<paths>({ baseUrl: basePath, fetch: sendForJson });
export const api = createQueryClient(client);

/** The body of a reply, for calls made outside `api`'s hooks. */
export async function body<T>(reply: Promise<{ data?: T }>): Promise<T> {
  return (await reply).data as T;
}

export const hasStatus = (error: unknown, status: number) => error instanceof ApiError && error.status === status;
export const explain = (error: unknown) => (error instanceof Error ? error.message : "Something went wrong.");

export const queryClient = new QueryClient({
  defaultOptions: {
    queries: {
      networkMode: "always",
      staleTime: 2000,
      retry: (failures, error) => failures < 1 && error instanceof ApiError && (!error.status || error.status >= 500),
    },
    mutations: { networkMode: "always" },
  },
  queryCache: new QueryCache({
    onError(error, query) {
      // The shell sends the browser to sign in once it too is refused.
      if (hasStatus(error, 401) && query.queryKey[1] !== "/v1/me") void refresh("/v1/me");
    },
  }),
  mutationCache: new MutationCache({
    onError(error, _variables, _context, mutation) {
      if (hasStatus(error, 401)) void refresh("/v1/me");
      if (!mutation.meta?.inline) toast.error(explain(error));
    },
  }),
});

/** Spread into a mutation's options when the page shows its error. Otherwise a toast does. */
export const inline = { meta: { inline: true } };

/** Fetches again whatever is shown from these paths, or from paths under them. */
export async function refresh(...prefixes: string[]): Promise<void> {
  const predicate = ({ queryKey }: Query) => prefixes.some((prefix) => `${queryKey[1]}/`.startsWith(`${prefix}/`));
  const running = queryClient.getQueryCache().findAll({ predicate, fetchStatus: "fetching" });
  // A first fetch is joined, not restarted, and its answer may be older than the news.
  const joined = running.filter(({ state }) => state.data === undefined);
  await queryClient.invalidateQueries({ predicate });
  await queryClient.invalidateQueries({ predicate: (query) => joined.includes(query) });
}

import { ApiError, ConnectionFailed, Deputize, DeputizeError, type paths, UnexpectedResponse } from "@deputize/client";
import { MutationCache, type Query, QueryCache, QueryClient } from "@tanstack/react-query";
import createFetchClient from "openapi-fetch";
import createQueryClient from "openapi-react-query";
import { sentenceFor } from "@/lib/errors";
import { parseJson } from "@/lib/json";
import { basePath } from "@/lib/location";
import { toast } from "@/ui/toast";
import { useOneAtATime } from "./change";
import { otherEdit, sendEdit, sendOnce } from "./retries";

export { ApiError, type Schemas } from "@deputize/client";

// The query client decides what is retried, and a person ends a wait that is too long.
export const deputize = new Deputize(location.origin + basePath, null, {
  maxRetries: 0,
  timeoutSeconds: Number.POSITIVE_INFINITY,
});

/** Like `fetch`, but anything other than a success is thrown as one of the client's errors. */
export const send = (request: Request) => deputize.fetch(request);

async function readJson(request: Request): Promise<Response> {
  const response = await send(request);
  if (response.status === 204 || !response.headers.get("Content-Type")?.startsWith("application/json")) return response;
  // openapi-fetch calls `json` only when there is a length, which a proxy may have removed.
  const text = await response.text().catch((cause) => {
    throw request.signal.aborted ? cause : new ConnectionFailed("disconnected", "The reply was cut off.", { cause });
  });
  const read = new Response(text, { status: response.status, headers: { "Content-Length": `${text.length}` } });
  return Object.assign(read, { json: async () => parseJson(text) });
}

function sendForJson(request: Request): Promise<Response> {
  if (request.method === "POST") return sendOnce(request, readJson);
  return request.method === "PATCH" ? sendEdit(request, readJson) : readJson(request);
}

export const client = createFetchClient<paths>({ baseUrl: basePath, fetch: sendForJson });
const hooks = createQueryClient(client);
const useMutation: typeof hooks.useMutation = (method, path, options) =>
  useOneAtATime(hooks.useMutation(method, path, options));
export const api = { ...hooks, useMutation };

/** The body of a reply, for calls made outside `api`'s hooks. */
export async function body<T>(reply: Promise<{ data?: T }>): Promise<T> {
  return (await reply).data as T;
}

export const hasStatus = (error: unknown, status: number) => error instanceof DeputizeError && error.status === status;
/** `/v1/me` then tells whether the person has lost all access, or only this. */
export const mayBeShutOut = (error: unknown) => hasStatus(error, 401) || hasStatus(error, 403);
const isOutage = (error: unknown) => error instanceof DeputizeError && (!error.status || error.status >= 500);

/** Anything thrown, in words for a person. */
export function explain(error: unknown): string {
  if (error instanceof ConnectionFailed) return "The service did not answer. Check that it is running, and try again.";
  if (error instanceof UnexpectedResponse && error.status) return `The service answered ${error.status}. Try again.`;
  if (error instanceof ApiError) return sentenceFor(error.problem);
  return error instanceof Error ? error.message : "Something went wrong.";
}

export const queryClient = new QueryClient({
  defaultOptions: {
    queries: {
      networkMode: "always",
      staleTime: 2000,
      retry: (failures, error) => failures < 1 && isOutage(error),
    },
    mutations: { networkMode: "always" },
  },
  queryCache: new QueryCache({
    onError(error, query) {
      // The shell sends the browser to sign in once it too is refused.
      if (mayBeShutOut(error) && query.queryKey[1] !== "/v1/me") void refresh("/v1/me");
      // Otherwise a page that is opened again would go on showing what has been deleted.
      if (hasStatus(error, 404)) query.setState({ data: undefined });
    },
  }),
  mutationCache: new MutationCache({
    onError(error, _variables, _context, mutation) {
      if (mayBeShutOut(error)) void refresh("/v1/me");
      if (otherEdit(error)) void refresh("/v1");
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

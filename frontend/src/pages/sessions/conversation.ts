import { body, client, type Schemas } from "@/api/client";
import { useLog } from "./log";

export type Run = Schemas["RunPublic"];
export type Call = Schemas["CallPublic"];
export type Message = Schemas["MessagePublic"];
export type Conversation = ReturnType<typeof useConversation>;

/** Everything that is stored of a session. Events only say when to read it again, so a reload loses nothing. */
export function useConversation(sessionId: string) {
  const messages = useLog<Message>({
    path: `/v1/sessions/${sessionId}/messages`,
    sessionId,
    fetch: (query) => body(client.GET("/v1/sessions/{id}/messages", { params: { path: { id: sessionId }, query } })),
  });
  const calls = useLog<Call>({
    path: "/v1/calls",
    sessionId,
    fetch: (query) => body(client.GET("/v1/calls", { params: { query: { ...query, session_id: sessionId } } })),
    isOpen: (call) => !call.finished_at,
  });
  const runs = useLog<Run>({
    path: "/v1/runs",
    sessionId,
    fetch: (query) => body(client.GET("/v1/runs", { params: { query: { ...query, session_id: sessionId } } })),
    isOpen: (run) => !run.finished_at,
    depth: Number.POSITIVE_INFINITY,
  });
  const logs = [messages, calls, runs];
  const latest = runs.rows[0];
  return {
    messages: messages.rows,
    calls: calls.rows,
    runs: runs.rows,
    latest,
    active: latest?.finished_at === null ? latest : undefined,
    isLoaded: logs.every(({ query }) => query.data),
    error: logs.find(({ query }) => query.error)?.query.error,
    retry: () => Promise.all(logs.map(({ query }) => query.refetch())),
    hasEarlier: messages.hasEarlier,
    earlier() {
      messages.earlier();
      calls.earlier();
    },
  };
}

export function textOf({ content }: Pick<Message, "content">, type = "text"): string {
  return content.map((part) => (part.type === type ? part.text : "")).join("");
}

import { api, refresh } from "@/api/client";
import { reconnectFailure, sentenceFor } from "@/lib/errors";
import { plural } from "@/lib/format";
import { Status } from "@/ui/badge";
import { Button } from "@/ui/button";
import { Notice } from "@/ui/notice";
import { Time } from "@/ui/time";
import type { Connection } from "./types";

export const AUTH_NAMES: Record<Connection["auth_type"], string> = {
  oauth: "OAuth",
  bearer: "API key",
  basic: "User name and password",
  headers: "Header",
  client_credentials: "Client credentials",
  variables: "Variables",
  none: "None",
};

const FIXES: Partial<Record<Connection["status"], string>> = { disabled: "enable", blocked: "replace" };

export const HEALTH_NAMES: Partial<Record<Connection["health"], string>> = {
  needs_authorization: "Needs reconnecting",
  needs_scopes: "Needs more access",
  server_failing: "Server failing",
  refresh_failing: "Token not renewed",
};

export function Health({ connection: { status, health, breaker } }: { connection: Connection }) {
  if (status === "pending") return <Status status="pending" label="Needs consent" />;
  if (status === "connected" && breaker.state !== "closed") return <Status status="failed" label="Not answering" />;
  if (health === "server_failing") return <Status status="failed" label={HEALTH_NAMES[health]} />;
  return <Status status={HEALTH_NAMES[health] ? "needs_authorization" : status} label={HEALTH_NAMES[health]} />;
}

/** Whatever is wrong with a connection. */
export function Troubles({ connection }: { connection: Connection }) {
  const { id, status, health, can_manage, breaker, last_error, wanted_scopes, warnings } = connection;
  const reset = api.useMutation("post", "/v1/connections/{id}/reset", { onSuccess: () => refresh("/v1/connections") });
  const resume = can_manage && (
    <Button size="sm" busy={reset.isPending} onClick={() => reset.mutate({ params: { path: { id } } })}>
      Resume now
    </Button>
  );
  // A connected one's error comes from a refresh, or else from a reconnect.
  const isReconnectFailed = last_error && status === "connected" && health === "ok";
  return (
    <div className="grid grid-cols-1 gap-2 empty:hidden">
      {!can_manage && status !== "connected" && (
        <Notice tone="warn" title={`An admin of your team must ${FIXES[status] ?? "connect"} it`}>
          Until then, nobody can call its tools.
        </Notice>
      )}
      {isReconnectFailed && (
        <Notice tone="warn" title="Reconnecting did not go through">
          {reconnectFailure(last_error)} (<Time at={last_error.at} />)
        </Notice>
      )}
      {can_manage && status === "blocked" && (
        <Notice tone="bad" title="Its tools cannot be called">
          Its server was deleted, has moved, or is no longer allowed for this team. Disconnect it from the menu above,
          and connect a listed server in its place.
        </Notice>
      )}
      {last_error && !isReconnectFailed && status !== "blocked" && (
        <Notice tone={status === "connected" ? "warn" : "bad"}>
          {sentenceFor(last_error)} (<Time at={last_error.at} />)
        </Notice>
      )}
      {wanted_scopes && (
        <Notice tone="warn" title="A call waits for more access">
          {can_manage ? "Reconnect" : "An admin of your team must reconnect it"} to grant{" "}
          {wanted_scopes.join(", ") || "it"}.
        </Notice>
      )}
      {breaker.state === "closed" && health === "server_failing" && (
        <Notice tone="bad" title="The last request to its server failed">
          {sentenceFor(breaker.last_failure)} Calls are still sent, and the next that is answered clears this.
        </Notice>
      )}
      {breaker.state !== "closed" && (
        <Notice tone="bad" title={`Calls are paused after ${plural(breaker.failures, "failure")}`} action={resume}>
          {sentenceFor(breaker.last_failure)}
        </Notice>
      )}
      {warnings.map((warning) => (
        <Notice key={warning.code} tone="warn">
          {sentenceFor(warning)}
        </Notice>
      ))}
    </div>
  );
}

import { api, refresh } from "@/api/client";
import { sentenceFor } from "@/lib/errors";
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

export function Health({ connection: { status, breaker } }: { connection: Connection }) {
  if (status === "pending") return <Status status="pending" label="Needs consent" />;
  if (status === "connected" && breaker.state !== "closed") return <Status status="failed" label="Not answering" />;
  return <Status status={status} />;
}

/** Whatever is wrong with a connection. */
export function Troubles({ connection }: { connection: Connection }) {
  const { id, status, can_manage, breaker, last_error, wanted_scopes, warnings } = connection;
  const reset = api.useMutation("post", "/v1/connections/{id}/reset", { onSuccess: () => refresh("/v1/connections") });
  const resume = can_manage && (
    <Button size="sm" busy={reset.isPending} onClick={() => reset.mutate({ params: { path: { id } } })}>
      Resume now
    </Button>
  );
  return (
    <div className="grid grid-cols-1 gap-2 empty:hidden">
      {!can_manage && status !== "connected" && (
        <Notice tone="warn" title={`An admin of your team must ${FIXES[status] ?? "connect"} it`}>
          Until then, nobody can call its tools.
        </Notice>
      )}
      {last_error && (
        <Notice tone={status === "connected" ? "warn" : "bad"}>
          {sentenceFor(last_error)}
          {status !== "blocked" && (
            <>
              {" "}
              (<Time at={last_error.at} />)
            </>
          )}
        </Notice>
      )}
      {wanted_scopes && (
        <Notice tone="warn" title="A call waits for more access">
          {can_manage ? "Reconnect" : "An admin of your team must reconnect it"} to grant{" "}
          {wanted_scopes.join(", ") || "it"}.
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

import { useNavigate } from "@tanstack/react-router";
import { useEffect, useRef } from "react";
import { useChange } from "@/api/change";
import { body, client, explain, refresh, type Schemas } from "@/api/client";
import { useViewer } from "@/api/viewer";
import { reconnectFailure, sentenceFor } from "@/lib/errors";
import { basePath, isWebUrl, useQueryString } from "@/lib/location";
import { toast } from "@/ui/toast";

type Connection = Schemas["ConnectionPublic"];

const here = () => location.pathname.slice(basePath.length);

/** Consent brings the browser back to the page that it left. */
export function useReturnUrl(): string {
  const query = new URLSearchParams(location.search).toString();
  return useViewer().info.public_url + here() + (query && `?${query}`);
}

/** Leaves for the provider's consent page, if the connection waits for one. */
export function goToConsent({ authorize_url }: Connection): boolean {
  if (!isWebUrl(authorize_url)) return false;
  location.assign(authorize_url);
  return true;
}

export function useReconnect(id: string) {
  const return_url = useReturnUrl();
  return useChange({
    mutationFn: () =>
      body(client.POST("/v1/connections/{id}/authorize", { params: { path: { id } }, body: { return_url } })),
    onSuccess: (connection) => goToConsent(connection) || refresh("/v1/connections"),
  });
}

/** With no ticket, throws why consent failed. The words come from the API, never from the URL. */
export async function finishConsent(id: string, ticket: string | undefined): Promise<Connection> {
  const params = { path: { id } };
  if (ticket) return body(client.POST("/v1/connections/{id}/complete", { params, body: { ticket } }));
  const { status, last_error } = await body(client.GET("/v1/connections/{id}", { params }));
  if (last_error && status === "connected") throw new Error(reconnectFailure(last_error));
  throw new Error(sentenceFor(last_error) || "Nothing was connected.");
}

/** Says how a consent ended, on whichever page it returns to. */
export function ConsentReturn() {
  const [{ connection_id: id, ticket, error }] = useQueryString();
  const navigate = useNavigate();
  const handled = useRef<string>(null);
  useEffect(() => {
    if (!id || !(ticket || error) || handled.current === id) return;
    handled.current = id;
    const to = here() === "/connections" ? `/connections/${encodeURIComponent(id)}` : here();
    void navigate({ to, search: {}, replace: true });
    finishConsent(id, ticket)
      .then(({ name }) => toast.done(`${name} is connected`))
      .catch((failure) => toast.error(explain(failure)))
      .finally(() => refresh("/v1/connections"));
  }, [id, ticket, error, navigate]);
  return null;
}

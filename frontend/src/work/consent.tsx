import { useMutation } from "@tanstack/react-query";
import { useNavigate } from "@tanstack/react-router";
import { useEffect, useRef } from "react";
import { body, client, explain, refresh, type Schemas } from "@/api/client";
import { useViewer } from "@/api/viewer";
import { basePath, isWebUrl, useQueryString } from "@/lib/location";
import { toast } from "@/ui/toast";

type Connection = Schemas["ConnectionPublic"];

const here = () => location.pathname.slice(basePath.length);

/** Consent brings the browser back to the page that it left. */
export function useReturnUrl(): string {
  return useViewer().info.public_url + here();
}

/** Leaves for the provider's consent page, if the connection waits for one. */
export function goToConsent({ authorize_url }: Connection): boolean {
  if (!isWebUrl(authorize_url)) return false;
  location.assign(authorize_url);
  return true;
}

export function useReconnect(id: string) {
  const return_url = useReturnUrl();
  return useMutation({
    mutationFn: () =>
      body(client.POST("/v1/connections/{id}/authorize", { params: { path: { id } }, body: { return_url } })),
    onSuccess: (connection) => goToConsent(connection) || refresh("/v1/connections"),
  });
}

/** Says how a consent ended, on whichever page it returns to. The words come from the API, never from the URL. */
export function ConsentReturn() {
  const [{ connection_id: id, ticket, error }] = useQueryString();
  const navigate = useNavigate();
  const handled = useRef<string>(null);
  useEffect(() => {
    if (!id || !(ticket || error) || handled.current === id) return;
    handled.current = id;
    const params = { path: { id } };
    const reply = ticket
      ? client.POST("/v1/connections/{id}/complete", { params, body: { ticket } })
      : client.GET("/v1/connections/{id}", { params });
    const to = here() === "/connections" ? `/connections/${encodeURIComponent(id)}` : here();
    void navigate({ to, search: {}, replace: true });
    body(reply)
      .then(({ name, last_error }) =>
        ticket ? toast.done(`${name} is connected`) : toast.error(last_error?.detail ?? "Nothing was connected."),
      )
      .catch((failure) => toast.error(explain(failure)))
      .finally(() => refresh("/v1/connections"));
  }, [id, ticket, error, navigate]);
  return null;
}

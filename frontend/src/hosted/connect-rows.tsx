import { type ReactNode, useState } from "react";
import { useChange } from "@/api/change";
import { body, client, inline, refresh, type Schemas } from "@/api/client";
import { host } from "@/lib/host";
import { CredentialsDialog, takesCredentials, useCredentials } from "@/pages/connections/credentials";
import { Health } from "@/pages/connections/health";
import { nameFor, slug } from "@/pages/connections/names";
import { type Connection, usesConsent } from "@/pages/connections/types";
import { Button } from "@/ui/button";
import { FormDialog } from "@/ui/dialog";
import { Field, Input } from "@/ui/field";
import { Menu } from "@/ui/menu";
import { ErrorNotice } from "@/ui/notice";
import { goToConsent, useReconnect, useReturnUrl } from "@/work/consent";

export type Server = Schemas["ServerPublic"];
type Shared = { connections: Connection[]; onConnected: () => Promise<void> };

export const titleOf = (server: Server) => server.title ?? server.name;
export const isReady = ({ status, wanted_scopes }: Connection) => status === "connected" && !wanted_scopes;

type RowProps = { title: string; about?: ReactNode; status?: ReactNode; actions: ReactNode; children?: ReactNode };

function Row({ title, about, status, actions, children }: RowProps) {
  return (
    <li aria-label={title} className="grid grid-cols-1 gap-3 p-3.5">
      <div className="flex items-center gap-3">
        <div className="min-w-0 flex-1">
          <p className="flex flex-wrap items-center gap-x-2 gap-y-0.5">
            <span className="wrap-anywhere font-medium">{title}</span>
            {status}
          </p>
          {about && <p className="wrap-anywhere mt-0.5 line-clamp-3 text-[13px] text-muted">{about}</p>}
        </div>
        <div className="flex items-center gap-1">{actions}</div>
      </div>
      {children}
    </li>
  );
}

/** The person is not asked for a name, so it is the first free one. */
function freeName(wanted: string, connections: Connection[]): string {
  const base = /^(team$|team-|deputize$)/.test(wanted) ? `my-${wanted}` : wanted || "server";
  const taken = new Set(connections.map(({ name }) => name));
  let name = base;
  for (let number = 2; taken.has(name); number++) name = `${base}-${number}`;
  return name;
}

function useConnect({ connections, onConnected }: Shared) {
  const return_url = useReturnUrl();
  return async (fields: Pick<Schemas["ConnectionCreate"], "server" | "url" | "auth" | "variables">) => {
    const name = freeName(slug(fields.server ?? nameFor(fields.url ?? "")), connections);
    const made = await body(client.POST("/v1/connections", { body: { name, shared: false, return_url, ...fields } }));
    if (goToConsent(made)) return made;
    await (isReady(made) ? onConnected() : refresh("/v1/connections"));
    return made;
  };
}

export function ServerRow({ server, isPrimary, ...shared }: Shared & { server: Server; isPrimary?: boolean }) {
  const [isAsking, setAsking] = useState(false);
  const send = useConnect(shared);
  const connect = useChange({ mutationFn: () => send({ server: server.name }), ...inline });
  const needsSecret = takesCredentials(server) || server.variables.length > 0;
  const withKey = server.auth === "auto" && (
    <Button size="sm" onClick={() => setAsking(true)}>
      Use a key
    </Button>
  );
  return (
    <Row
      title={titleOf(server)}
      about={server.description}
      actions={
        <Button
          variant={isPrimary ? "primary" : "secondary"}
          aria-label={`Connect ${titleOf(server)}`}
          busy={connect.isPending}
          onClick={() => (needsSecret ? setAsking(true) : connect.mutate())}
        >
          Connect
        </Button>
      }
    >
      <ErrorNotice error={connect.error} action={withKey} />
      {isAsking && <ConnectDialog server={server} {...shared} onClose={() => setAsking(false)} />}
    </Row>
  );
}

/** Asks for a listed server's key, or with no server for a URL too. */
export function ConnectDialog({ server, onClose, ...shared }: Shared & { server?: Server; onClose: () => void }) {
  const [url, setUrl] = useState("");
  const { credentials, fields } = useCredentials(server, server ? "bearer" : "auto");
  const connect = useConnect(shared);
  return (
    <FormDialog
      title={server ? `Connect ${titleOf(server)}` : "Add a server"}
      description={server ? undefined : "Add only a server that you trust, since it will see what is sent to it."}
      action="Connect"
      onSubmit={() => connect({ ...(server ? { server: server.name } : { url: url.trim() }), ...credentials })}
      onClose={onClose}
    >
      {!server && (
        <Field label="URL">
          <Input
            type="url"
            required
            placeholder="https://mcp.example.com/mcp"
            value={url}
            onChange={(event) => setUrl(event.target.value)}
          />
        </Field>
      )}
      {fields}
    </FormDialog>
  );
}

function describe(connection: Connection, server: Server | undefined): string | null {
  const { status, can_manage, wanted_scopes, name, url } = connection;
  if (!can_manage && !isReady(connection)) return "An admin of your team must connect it.";
  if (status === "connected" && wanted_scopes) return "It needs more access to go on.";
  if (!server) return url;
  return name === slug(server.name) ? server.description : name;
}

type ConnectionProps = Shared & { connection: Connection; servers: Server[] };

/** A team's connection has no controls, except that its admin can reconnect it. */
export function ConnectionRow({ connection, servers, onConnected }: ConnectionProps) {
  const { id, name, status, shared, can_manage, auth_type } = connection;
  const [dialog, setDialog] = useState<"credentials" | "remove" | null>(null);
  const consent = useReconnect(id);
  const server = servers.find((each) => each.name === connection.server);
  const title = server ? titleOf(server) : name;
  const canReconnect = can_manage && status !== "disabled" && (usesConsent(connection) || auth_type !== "none");
  const reconnect = () => (usesConsent(connection) ? consent.mutate() : setDialog("credentials"));
  const onClose = () => setDialog(null);
  async function remove() {
    await client.DELETE("/v1/connections/{id}", { params: { path: { id } } });
    await refresh("/v1/connections");
  }
  return (
    <Row
      title={title}
      about={describe(connection, server)}
      status={<Health connection={connection} />}
      actions={
        <>
          {canReconnect && !isReady(connection) && (
            <Button variant="primary" busy={consent.isPending} onClick={reconnect}>
              {status === "pending" ? "Continue" : "Reconnect"}
            </Button>
          )}
          {!shared && (
            <Menu
              label={`Actions for ${title}`}
              items={[
                canReconnect && isReady(connection) && { label: "Reconnect", onSelect: reconnect },
                { label: "Remove", danger: true, onSelect: () => setDialog("remove") },
              ]}
            />
          )}
        </>
      }
    >
      {dialog === "credentials" && (
        <CredentialsDialog connection={connection} onReplaced={onConnected} onClose={onClose} />
      )}
      {dialog === "remove" && (
        <FormDialog
          title={`Remove ${title}?`}
          description={`${host.name} will no longer be able to use it, and its credentials are deleted.`}
          action="Remove"
          danger
          onSubmit={remove}
          onClose={onClose}
        />
      )}
    </Row>
  );
}

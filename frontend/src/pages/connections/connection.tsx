import { useNavigate } from "@tanstack/react-router";
import { Download, KeyRound, Pause, Pencil, Play, RefreshCw, Stethoscope, Unplug } from "lucide-react";
import { type ReactNode, useState } from "react";
import { api, client, refresh } from "@/api/client";
import { useDownload } from "@/api/download";
import { useViewer } from "@/api/viewer";
import { Badge } from "@/ui/badge";
import { Button } from "@/ui/button";
import { Dialog, FormDialog } from "@/ui/dialog";
import { Field, Input } from "@/ui/field";
import { Menu } from "@/ui/menu";
import { Page } from "@/ui/page";
import { Loaded } from "@/ui/states";
import { Time } from "@/ui/time";
import { toast } from "@/ui/toast";
import { useReconnect } from "@/work/consent";
import { Person } from "@/work/person";
import { CredentialsDialog } from "./credentials";
import { Diagnosis } from "./diagnosis";
import { AUTH_NAMES, Health, Troubles } from "./health";
import { Tools } from "./tools";
import { type Connection, isUsableBy, usesConsent } from "./types";

const BREAKER = { closed: "Closed (calls are sent)", open: "Open (calls paused)", half_open: "Trying again" };

export function ConnectionPage({ id }: { id: string }) {
  const query = api.useQuery("get", "/v1/connections/{id}", { params: { path: { id } } }, { refetchInterval: 30_000 });
  const found = query.data;
  const { me } = useViewer();
  const isMine = found !== undefined && isUsableBy(me, found);
  return (
    <Page
      title={found?.name ?? "Connection"}
      badge={found && <Health connection={found} />}
      description={found && describe(found, isMine)}
      back={{ to: "/connections", label: "Connections" }}
      actions={found?.can_manage && <Actions connection={found} mayConsent={isMine || found.shared} />}
    >
      <Loaded query={query}>
        {(connection) => (
          <>
            <Troubles connection={connection} />
            <Summary connection={connection} />
            {connection.status === "pending" && connection.last_error && (
              <Diagnosis target={{ connection_id: connection.id }} />
            )}
            {connection.status !== "blocked" && <Tools connection={connection} isMine={isMine} />}
          </>
        )}
      </Loaded>
    </Page>
  );
}

function describe({ url, server, can_manage, shared, user, team }: Connection, isMine: boolean): ReactNode {
  const where = url ?? (can_manage ? `${server}, on the service's machine` : server);
  if (shared) return `${where}, for everyone in ${team}`;
  return isMine ? (
    where
  ) : (
    <>
      {where}, for <Person user={user} />
    </>
  );
}

function expiry({ auth_type, status, expires_at }: Connection) {
  if (!expires_at) return ["oauth", "client_credentials"].includes(auth_type) ? "Unknown" : "–";
  if (Date.parse(expires_at) > Date.now()) return <Time at={expires_at} />;
  return status === "connected" ? "Due to be renewed at the next call" : "Expired";
}

function Summary({ connection }: { connection: Connection }) {
  const { auth_type, status, scopes, breaker } = connection;
  const facts = {
    "Sign-in": AUTH_NAMES[auth_type],
    Scopes: scopes.length ? scopes.map((scope) => <Badge key={scope}>{scope}</Badge>) : "None",
    "Token expires": expiry(connection),
    ...(status === "connected" && { "Circuit breaker": BREAKER[breaker.state] }),
  };
  return (
    <dl className="card grid grid-cols-2 gap-4 p-4 lg:grid-cols-4">
      {Object.entries(facts).map(([name, value]) => (
        <div key={name}>
          <dt className="text-muted text-xs">{name}</dt>
          <dd className="mt-1 flex flex-wrap gap-1 overflow-hidden text-[13px]">{value}</dd>
        </div>
      ))}
    </dl>
  );
}

function Actions({ connection, mayConsent }: { connection: Connection; mayConsent: boolean }) {
  const { id, name, status, auth_type } = connection;
  const params = { path: { id } };
  const [dialog, setDialog] = useState<"rename" | "credentials" | "diagnosis" | "disconnect" | null>(null);
  const [newName, setNewName] = useState(name);
  const navigate = useNavigate();
  const reconnect = useReconnect(id);
  const onSuccess = () => refresh("/v1/connections");
  const change = api.useMutation("patch", "/v1/connections/{id}", { onSuccess });
  const renew = api.useMutation("post", "/v1/connections/{id}/refresh", { onSuccess });
  const save = useDownload();
  const mayAct = useViewer().mayActFor(connection.user);
  const onClose = () => setDialog(null);
  const isDisabled = status === "disabled";
  const mayRepair = mayConsent && !isDisabled && status !== "blocked";
  const variant = status === "connected" && !connection.wanted_scopes ? "secondary" : "primary";

  async function disconnect() {
    await client.DELETE("/v1/connections/{id}", { params });
    await navigate({ to: "/connections" });
    toast.done(`${name} is disconnected`);
    await onSuccess();
  }

  return (
    <>
      {mayRepair && usesConsent(connection) && (
        <Button variant={variant} busy={reconnect.isPending} onClick={() => reconnect.mutate()}>
          {status === "pending" ? "Finish connecting" : "Reconnect"}
        </Button>
      )}
      {mayRepair && !usesConsent(connection) && auth_type !== "none" && (
        <Button variant={variant} icon={KeyRound} onClick={() => setDialog("credentials")}>
          Replace credentials
        </Button>
      )}
      <Menu
        label="More actions"
        items={[
          status === "connected" &&
            auth_type === "oauth" && {
              label: "Refresh the token",
              icon: RefreshCw,
              onSelect: () => renew.mutate({ params }),
            },
          connection.url !== null && { label: "Diagnose", icon: Stethoscope, onSelect: () => setDialog("diagnosis") },
          status === "connected" && {
            label: "Download Python wrappers",
            icon: Download,
            onSelect: () =>
              save.mutate({ path: `/v1/connections/${id}/wrappers.py`, name: `${name.replaceAll("-", "_")}_tools.py` }),
          },
          mayAct && { label: "Rename", icon: Pencil, onSelect: () => setDialog("rename") },
          (mayAct || !isDisabled) && {
            label: isDisabled ? "Enable" : "Disable",
            icon: isDisabled ? Play : Pause,
            onSelect: () => change.mutate({ params, body: { disabled: !isDisabled } }),
          },
          { label: "Disconnect", icon: Unplug, danger: true, onSelect: () => setDialog("disconnect") },
        ]}
      />
      {dialog === "credentials" && <CredentialsDialog connection={connection} onClose={onClose} />}
      {dialog === "diagnosis" && (
        <Dialog title={`Diagnosis of ${name}`} onClose={onClose}>
          <Diagnosis target={{ connection_id: connection.id }} authType={auth_type} />
        </Dialog>
      )}
      {dialog === "rename" && (
        <FormDialog
          title={`Rename ${name}`}
          action="Rename"
          onSubmit={() =>
            client
              .PATCH("/v1/connections/{id}", { params, body: { name: newName, expected: { name } } })
              .then(onSuccess)
          }
          onClose={onClose}
        >
          <Field label="Name" hint="Your rules and agents name connections, so check them afterwards.">
            <Input required value={newName} onChange={(event) => setNewName(event.target.value)} />
          </Field>
        </FormDialog>
      )}
      {dialog === "disconnect" && (
        <FormDialog
          title={`Disconnect ${name}?`}
          description={`Its credentials are deleted, any grant is revoked at the provider, and ${connection.shared ? "all members" : "agents"} lose its tools.`}
          action="Disconnect"
          danger
          onSubmit={disconnect}
          onClose={onClose}
        />
      )}
    </>
  );
}

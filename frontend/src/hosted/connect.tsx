import { Plug, Plus } from "lucide-react";
import { type ReactNode, useEffect, useEffectEvent, useRef, useState } from "react";
import { useChange } from "@/api/change";
import { api, inline, refresh } from "@/api/client";
import { useViewer } from "@/api/viewer";
import { host } from "@/lib/host";
import { useQueryString } from "@/lib/location";
import { store, useStored } from "@/lib/stored";
import type { Connection } from "@/pages/connections/types";
import { Button } from "@/ui/button";
import { SearchInput } from "@/ui/field";
import { ErrorNotice, Notice } from "@/ui/notice";
import { Section } from "@/ui/page";
import { Empty, Failed, Loading } from "@/ui/states";
import { toast } from "@/ui/toast";
import { finishConsent } from "@/work/consent";
import { ConnectDialog, ConnectionRow, isReady, type Server, ServerRow, titleOf } from "./connect-rows";
import { Heading, NotYours } from "./layout";
import { closePopup } from "./popup";

const SEARCH_FROM = 9;
const MOST_SHOWN = 50;

export default function Connect() {
  const { me } = useViewer();
  const servers = api.useQuery("get", "/v1/servers", { params: { query: { connectable: true } } });
  // An admin's list would span all users without these filters.
  const own = useConnections({ user: me.user, shared: false }, true);
  const teams = useConnections({ team: me.team, shared: true }, me.team !== null);
  if (!servers.data || !own.data || (me.team !== null && !teams.data)) {
    const error = servers.error ?? own.error ?? teams.error;
    return error ? <Failed error={error} retry={() => location.reload()} /> : <Loading />;
  }
  const connections = [...own.data.data, ...(teams.data?.data ?? [])];
  return <Choices servers={servers.data.data.filter(({ shadowed }) => !shadowed)} connections={connections} />;
}

function useConnections(filter: { user?: string | null; team?: string | null; shared: boolean }, enabled: boolean) {
  return api.useQuery("get", "/v1/connections", { params: { query: { ...filter, limit: 1000 } } }, { enabled });
}

/** Completes the consent that the browser has come back from. */
function useConsentOutcome(onConnected: () => Promise<void>) {
  const [{ connection_id: id, ticket, error }, change] = useQueryString();
  const handled = useRef(false);
  const outcome = useChange({
    mutationFn: (returned: { id: string; ticket?: string }) => finishConsent(returned.id, returned.ticket),
    onSuccess: onConnected,
    ...inline,
  });
  useEffect(() => {
    if (!id || !(ticket || error) || handled.current) return;
    handled.current = true;
    outcome.mutate({ id, ticket });
    change({ connection_id: undefined, ticket: undefined, error: undefined });
  });
  return outcome;
}

function Choices({ servers, connections }: { servers: Server[]; connections: Connection[] }) {
  const [search] = useQueryString();
  // Stored, since each consent leaves the page.
  const [hasConnected, setConnected] = useStored("has-connected", false);
  const [isFinished, setFinished] = useState(false);
  async function onConnected() {
    await refresh("/v1/connections");
    if (search.popup) setConnected(true);
    toast.done("Connected");
  }
  const consent = useConsentOutcome(onConnected);

  const isFocused = Boolean(search.connection || search.server);
  const targets = connections.filter(({ id, server }) =>
    search.connection ? id === search.connection : server === search.server,
  );
  const isTargetReady = targets.some(isReady);
  function finish() {
    store("has-connected", false);
    setFinished(true);
    closePopup((isFocused ? isTargetReady : hasConnected) ? "connected" : "closed", connections);
  }
  const finishByItself = useEffectEvent(finish);
  useEffect(() => {
    if (search.popup && hasConnected && isTargetReady) finishByItself();
  }, [search.popup, hasConnected, isTargetReady]);

  if (isFinished) {
    return <Heading title="You can close this window">Go back to {host.name} to carry on.</Heading>;
  }
  const shared = {
    servers,
    connections,
    onConnected: () => onConnected().then(consent.reset),
    failure: <ErrorNotice error={consent.error} />,
  };
  const isDone = !isFocused || isTargetReady;
  return (
    <>
      {isFocused ? <One {...shared} targets={targets} /> : <All {...shared} />}
      {search.popup && (
        <div className="sticky bottom-0 -my-3 grid bg-canvas py-3">
          <Button variant={isDone ? "primary" : "secondary"} busy={consent.isPending} onClick={finish}>
            {isDone ? "Done" : "Cancel"}
          </Button>
        </div>
      )}
    </>
  );
}

type Props = { servers: Server[]; connections: Connection[]; onConnected: () => Promise<void>; failure: ReactNode };

/** The server or the connection that the link names. */
function One({ targets, failure, ...shared }: Props & { targets: Connection[] }) {
  const [search, change] = useQueryString();
  const [first] = targets;
  const server = shared.servers.find(({ name }) => name === (first?.server ?? search.server));
  const title = server ? titleOf(server) : first?.name;
  const isConnected = targets.some(isReady);
  const canAdd = !search.connection && !isConnected && targets.every((each) => each.shared);
  return (
    <>
      {search.connection && !first ? (
        <NotYours noun="connection" />
      ) : !title ? (
        <>
          <Heading title="This server is not available" />
          <Notice tone="warn">It is not one that {host.name} offers you. It may have been removed.</Notice>
        </>
      ) : (
        <>
          {isConnected ? (
            <Heading title={`${title} is connected`}>There is nothing more to do. You can close this window.</Heading>
          ) : (
            <Heading title={`${canAdd || first?.status === "pending" ? "Connect" : "Reconnect"} ${title}`}>
              {host.name} will be able to use it for you. Its agents never see your credentials.
            </Heading>
          )}
          {failure}
          <Rows>
            {targets.map((connection) => (
              <ConnectionRow key={connection.id} connection={connection} {...shared} />
            ))}
            {canAdd && server && <ServerRow server={server} isPrimary {...shared} />}
          </Rows>
        </>
      )}
      {!search.popup && (
        <Button variant="ghost" onClick={() => change({ server: undefined, connection: undefined })}>
          See all your connections
        </Button>
      )}
    </>
  );
}

function All({ failure, ...shared }: Props) {
  const { servers, connections } = shared;
  const mayAddUrl = !useViewer().info.listed_servers_only;
  const [isAdding, setAdding] = useState(false);
  const [typed, setTyped] = useState("");
  const own = connections.filter((each) => !each.shared);
  const available = servers.filter(({ name }) => !own.some(({ server }) => server === name));
  const found = available.filter(({ name, title, description }) =>
    [name, title, description].join(" ").toLowerCase().includes(typed.trim().toLowerCase()),
  );
  const section = (title: string, rows: Connection[], description?: string) =>
    rows.length > 0 && (
      <Section title={title} description={description}>
        <Rows>
          {rows.map((connection) => (
            <ConnectionRow key={connection.id} connection={connection} {...shared} />
          ))}
        </Rows>
      </Section>
    );
  return (
    <>
      <Heading title="Connect your tools">
        {host.name} can use what you connect here. Its agents never see your credentials.
      </Heading>
      {failure}
      {section("Your connections", own)}
      {section(
        "Your team's connections",
        connections.filter((each) => each.shared),
        "You can use these. The team's admins look after them.",
      )}
      {available.length > 0 && (
        <Section title="Available">
          {(available.length >= SEARCH_FROM || typed) && (
            <SearchInput label="Search" value={typed} onChange={(event) => setTyped(event.target.value)} />
          )}
          <Rows>
            {found.slice(0, MOST_SHOWN).map((server) => (
              <ServerRow key={server.name} server={server} {...shared} />
            ))}
          </Rows>
          {found.length === 0 && <p className="text-muted">Nothing matches.</p>}
          {found.length > MOST_SHOWN && <p className="text-muted">Search to find {found.length - MOST_SHOWN} more.</p>}
        </Section>
      )}
      {mayAddUrl && (
        <Button icon={Plus} onClick={() => setAdding(true)}>
          Add a server by its URL
        </Button>
      )}
      {!mayAddUrl && servers.length + connections.length === 0 && (
        <Empty icon={Plug} title="There is nothing to connect yet">
          Ask {host.name} to add the tools that you need.
        </Empty>
      )}
      {isAdding && <ConnectDialog {...shared} onClose={() => setAdding(false)} />}
    </>
  );
}

function Rows({ children }: { children: ReactNode }) {
  return <ul className="card divide-y empty:hidden">{children}</ul>;
}

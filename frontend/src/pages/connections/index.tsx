import { Link } from "@tanstack/react-router";
import { Plug, Plus } from "lucide-react";
import { type ReactNode, useState } from "react";
import { type Paged, usePaged } from "@/api/paged";
import { useViewer } from "@/api/viewer";
import { words } from "@/lib/format";
import { useSubpath } from "@/lib/location";
import { Button } from "@/ui/button";
import { SearchInput } from "@/ui/field";
import { Table } from "@/ui/list";
import { Page, Section } from "@/ui/page";
import { Empty } from "@/ui/states";
import { Time } from "@/ui/time";
import { Person } from "@/work/person";
import { useWhose } from "@/work/whose";
import { AddDialog } from "./add";
import { ConnectionPage } from "./connection";
import { Gallery } from "./gallery";
import { AUTH_NAMES, Health } from "./health";
import type { Connection } from "./types";

export default function Connections() {
  const [id] = useSubpath();
  if (id === "failing" || id === "blocked") return <TroubledConnections trouble={id} />;
  return id ? <ConnectionPage key={id} id={id} /> : <AllConnections />;
}

function AllConnections() {
  const whose = useWhose();
  const { team } = useViewer().me;
  const list = usePaged("/v1/connections", { query: { user: whose.user, shared: false } });
  const [adding, setAdding] = useState<"own" | "shared" | null>(null);
  const [query, setQuery] = useState("");
  const isSearching = query.trim() !== "" && !whose.isEveryone;
  return (
    <Page
      title="Connections"
      description="The MCP servers and APIs whose tools your agents may use. No agent ever sees their tokens."
      actions={
        <>
          {whose.control}
          <Button variant="primary" icon={Plus} onClick={() => setAdding("own")}>
            Connect a server
          </Button>
        </>
      }
    >
      {!whose.isEveryone && (
        <SearchInput label="Search servers" value={query} onChange={({ target }) => setQuery(target.value)} />
      )}
      {!isSearching && (whose.isEveryone || list.rows.length > 0 || Boolean(list.error)) && (
        <Section title={whose.isEveryone ? "Users' connections" : "Your connections"}>
          <ConnectionTable
            list={list}
            label="Connections"
            owner={whose.isEveryone ? "user" : undefined}
            empty={
              <Empty icon={Plug} title="No connections yet">
                Each server that a user connects appears here.
              </Empty>
            }
          />
        </Section>
      )}
      {!isSearching && (team || whose.isEveryone) && (
        <TeamConnections team={whose.isEveryone ? undefined : team} onAdd={() => setAdding("shared")} />
      )}
      {!whose.isEveryone && <Gallery query={query} />}
      {adding && <AddDialog shared={adding === "shared"} onClose={() => setAdding(null)} />}
    </Page>
  );
}

function TeamConnections({ team, onAdd }: { team?: string | null; onAdd: () => void }) {
  const list = usePaged("/v1/connections", { query: { team, shared: true } });
  const { me, isAnyAdmin } = useViewer();
  const mayShare = isAnyAdmin && me.team !== null;
  if (list.rows.length === 0 && !mayShare) return null;
  return (
    <Section
      title="Team connections"
      description="Every member uses these under their own rules. The team's admins look after them."
      actions={
        mayShare && (
          <Button icon={Plus} onClick={onAdd}>
            Connect for the team
          </Button>
        )
      }
    >
      <ConnectionTable
        list={list}
        label="Team connections"
        owner={team ? undefined : "team"}
        empty={
          <p className="rounded-lg border border-line-strong border-dashed p-3 text-[13px] text-muted">
            None yet. Connect an account that the whole team may act as, such as a bot's.
          </p>
        }
      />
    </Section>
  );
}

type TableProps = { list: Paged<Connection>; label: string; owner?: "user" | "team"; empty: ReactNode };

function ConnectionTable({ owner, ...table }: TableProps) {
  return (
    <Table
      {...table}
      columns={[
        {
          header: "Name",
          cell: ({ id, name, url, server }) => (
            <>
              <Link to={`/connections/${id}`} className="row-link text-sm">
                {name}
              </Link>
              <p className="truncate text-muted text-xs">{url ?? server}</p>
            </>
          ),
        },
        owner !== undefined && {
          header: owner === "user" ? "User" : "Team",
          optional: true,
          cell: (row) => (owner === "team" ? row.team : row.shared ? `Team ${row.team}` : <Person user={row.user} />),
        },
        { header: "Status", width: "w-40 lg:w-48", cell: (connection) => <Health connection={connection} /> },
        { header: "Sign-in", width: "w-40", optional: true, cell: ({ auth_type }) => AUTH_NAMES[auth_type] },
        { header: "Added", width: "w-32", optional: true, right: true, cell: (row) => <Time at={row.created_at} /> },
      ]}
    />
  );
}

const TROUBLES = {
  failing: { query: { failing: true }, when: "its server fails, or it needs reconnecting" },
  blocked: { query: { status: "blocked" }, when: "its server is deleted, moved, or no longer for its team" },
} as const;

function TroubledConnections({ trouble }: { trouble: keyof typeof TROUBLES }) {
  const { isAnyAdmin } = useViewer();
  const { query, when } = TROUBLES[trouble];
  const title = `${words(trouble)} connections`;
  return (
    <Page title={title} back={{ to: "/connections", label: "Connections" }}>
      <ConnectionTable
        list={usePaged("/v1/connections", { query })}
        label={title}
        owner={isAnyAdmin ? "user" : undefined}
        empty={
          <Empty icon={Plug} title={`No connection is ${trouble}`}>
            One appears here when {when}.
          </Empty>
        }
      />
    </Page>
  );
}

import { Link } from "@tanstack/react-router";
import { Plug, Plus } from "lucide-react";
import { useState } from "react";
import { usePaged } from "@/api/paged";
import { useSubpath } from "@/lib/location";
import { Button } from "@/ui/button";
import { Table } from "@/ui/list";
import { Page } from "@/ui/page";
import { Empty } from "@/ui/states";
import { Time } from "@/ui/time";
import { useWhose } from "@/work/whose";
import { AddDialog } from "./add";
import { ConnectionPage } from "./connection";
import { AUTH_NAMES, Health } from "./health";

export default function Connections() {
  const [id] = useSubpath();
  return id ? <ConnectionPage key={id} id={id} /> : <AllConnections />;
}

function AllConnections() {
  const whose = useWhose();
  const list = usePaged("/v1/connections", { query: { user: whose.user } });
  const [isAdding, setAdding] = useState(false);
  const add = (
    <Button variant="primary" icon={Plus} onClick={() => setAdding(true)}>
      Connect a server
    </Button>
  );
  return (
    <Page
      title="Connections"
      description="The MCP servers whose tools your agents may use."
      actions={
        <>
          {whose.control}
          {list.rows.length > 0 && add}
        </>
      }
    >
      <Table
        list={list}
        label="Connections"
        empty={
          <Empty icon={Plug} title="No connections yet" action={add}>
            Pick a server or paste its URL, then consent. Its tokens are kept sealed, and no agent ever sees them.
          </Empty>
        }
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
          whose.isEveryone && { header: "User", optional: true, cell: ({ user }) => user },
          { header: "Status", width: "w-40 lg:w-48", cell: (connection) => <Health connection={connection} /> },
          { header: "Sign-in", width: "w-40", optional: true, cell: ({ auth_type }) => AUTH_NAMES[auth_type] },
          { header: "Added", width: "w-32", optional: true, right: true, cell: (row) => <Time at={row.created_at} /> },
        ]}
      />
      {isAdding && <AddDialog onClose={() => setAdding(false)} />}
    </Page>
  );
}

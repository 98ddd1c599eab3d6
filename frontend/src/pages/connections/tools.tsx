import { RefreshCw, Wrench } from "lucide-react";
import { useMemo, useState } from "react";
import { useChange } from "@/api/change";
import { api, body, client, refresh } from "@/api/client";
import { whole } from "@/api/paged";
import { unmask } from "@/lib/json";
import { Badge } from "@/ui/badge";
import { Button, IconButton } from "@/ui/button";
import { SearchInput } from "@/ui/field";
import { List } from "@/ui/list";
import { Notice, Prose } from "@/ui/notice";
import { Section } from "@/ui/page";
import { Empty } from "@/ui/states";
import { ChangeDialog } from "./change";
import { EffectSwitch } from "./effect";
import { TryDialog } from "./try";
import type { Connection, Tool } from "./types";

export function Tools({ connection, isMine }: { connection: Connection; isMine: boolean }) {
  const path = { id: connection.id };
  const isReachable = connection.status !== "pending";
  const query = api.useQuery("get", "/v1/connections/{id}/tools", { params: { path } }, { enabled: isReachable });
  const relist = useChange({
    mutationFn: () => body(client.GET("/v1/connections/{id}/tools", { params: { path, query: { refresh: true } } })),
    onSettled: () => refresh("/v1/connections"),
  });
  const [search, setSearch] = useState("");
  const [dialog, setDialog] = useState<{ kind: "try" | "change"; tool: Tool } | null>(null);
  const tools = useMemo(() => {
    const fits = (tool: Tool) => `${tool.name} ${tool.description}`.toLowerCase().includes(search.toLowerCase());
    return query.data?.data.filter(fits).sort((one, other) => Number(other.changed) - Number(one.changed));
  }, [query.data, search]);

  if (!isReachable) {
    return (
      <Empty icon={Wrench} title="No tools yet">
        Once it is connected, the server's tools are listed here.
      </Empty>
    );
  }
  const shared = dialog && { connection, tool: dialog.tool, onClose: () => setDialog(null) };
  return (
    <Section
      title="Tools"
      description={
        isMine
          ? `Choose which run at once, which ask first, and which never run.${connection.shared ? " Your choices apply to your own calls only." : ""}`
          : "To limit someone else's calls, add a rule under Settings, Rules."
      }
      actions={
        <>
          <SearchInput label="Find a tool" value={search} onChange={(event) => setSearch(event.target.value)} />
          {connection.can_manage && connection.status !== "disabled" && (
            <IconButton
              label="Ask the server again"
              icon={RefreshCw}
              busy={relist.isPending}
              onClick={() => relist.mutate()}
            />
          )}
        </>
      }
    >
      <List
        list={whole(tools, query)}
        label="Tools"
        rowKey={(tool) => tool.name}
        empty={
          <Empty icon={Wrench} title={search ? "No tool matches" : "This server offers no tools"}>
            {search ? "Try another word." : "If it has added some since, ask it again."}
          </Empty>
        }
      >
        {(tool) => (
          <div className="flex flex-wrap items-center gap-x-3 gap-y-2 px-4 py-3">
            <div className="min-w-0 flex-1 basis-full sm:basis-64">
              <div className="flex flex-wrap items-center gap-2">
                <span className="min-w-0 font-mono font-semibold text-[13px]">{unmask(tool.name)}</span>
                {tool.annotations.readOnlyHint === true && <Badge>Read-only</Badge>}
                {tool.annotations.destructiveHint === true && <Badge tone="bad">Destructive</Badge>}
                {tool.app_only && <Badge>Hidden from models</Badge>}
                {tool.changed && <Badge tone="warn">Changed</Badge>}
                {tool.schema_fault && <Badge tone="warn">Arguments not checked</Badge>}
              </div>
              <p className="mt-0.5 line-clamp-2 text-[13px] text-muted">{tool.description}</p>
            </div>
            {tool.changed && connection.can_manage && (
              <Button size="sm" variant="primary" onClick={() => setDialog({ kind: "change", tool })}>
                Review
              </Button>
            )}
            {isMine && connection.status !== "disabled" && (
              <Button size="sm" aria-label={`Try ${tool.name}`} onClick={() => setDialog({ kind: "try", tool })}>
                Try
              </Button>
            )}
            <EffectSwitch connection={connection} tool={tool} isMine={isMine} />
          </div>
        )}
      </List>
      {query.data?.set_aside.map(({ name, reason }, at) => (
        <Notice key={at} tone="warn" title={`${name} is set aside`}>
          <Prose text={reason} />
        </Notice>
      ))}
      {shared && (dialog.kind === "try" ? <TryDialog {...shared} /> : <ChangeDialog {...shared} />)}
    </Section>
  );
}

import { diffWordsWithSpace } from "diff";
import { client, refresh, type Schemas } from "@/api/client";
import { unmask } from "@/lib/json";
import { FormDialog } from "@/ui/dialog";
import type { Connection, Tool } from "./types";

export function ChangeDialog({
  connection,
  tool,
  onClose,
}: {
  connection: Connection;
  tool: Tool;
  onClose: () => void;
}) {
  const params = { path: { id: connection.id, name: tool.name } };
  const accept = () =>
    client
      .POST("/v1/connections/{id}/tools/{name}/accept", { params, body: { digest: tool.digest } })
      .finally(() => refresh("/v1/connections"));
  return (
    <FormDialog
      wide
      title={`${tool.name} has changed`}
      description="Models read these words and follow them. Until you accept the change, this tool asks before it runs."
      action="Accept the change"
      onSubmit={accept}
      onClose={onClose}
    >
      {tool.difference.map((difference) => (
        <Difference key={difference.path} {...difference} />
      ))}
    </FormDialog>
  );
}

function Difference({ path, change, before, after }: Schemas["Difference"]) {
  const text = (value: unknown) => unmask(typeof value === "string" ? value : JSON.stringify(value, null, 2));
  const old = change === "added" ? "" : text(before);
  const now = change === "removed" ? "" : text(after);
  const pieces = diffWordsWithSpace(old, now, { timeout: 200 }) ?? [
    { value: old, removed: true, added: false },
    { value: now, removed: false, added: true },
  ];
  return (
    <div className="overflow-clip rounded-md border text-xs">
      <p className="border-b bg-canvas px-3 py-1.5 text-muted">
        <code>{path}</code> was {change}
      </p>
      <pre className="whitespace-pre-wrap p-3 leading-5">
        {pieces.map(({ value, added, removed }, at) => {
          const Mark = added ? "ins" : removed ? "del" : "span";
          return (
            <Mark key={at} className={added ? "bg-good-soft text-good" : removed ? "bg-bad-soft text-bad" : ""}>
              {value}
            </Mark>
          );
        })}
      </pre>
    </div>
  );
}

import { clsx } from "clsx";
import { unmask } from "@/lib/json";
import type { Approval } from "./decision";

type Client = NonNullable<Approval["client"]>;

const KINDS: Record<Client["kind"], string> = {
  gateway: "MCP client",
  key: "key",
  token: "a token",
  session: "the console",
  jwt: "the application",
};

function describe({ kind, name }: Client): string {
  if (name === null || kind === "session") return KINDS[kind];
  return `${KINDS[kind]}${kind === "token" ? " of key" : ""} “${unmask(name)}”`;
}

/** Where a call really goes, who asked for it, and what its tool claims to do. Names and claims stay plain text. */
export function ApprovalFacts({ approval, brief }: { approval: Approval; brief?: boolean }) {
  const { server, client, tool_description } = approval;
  return (
    <div className="wrap-anywhere grid grid-cols-1 gap-1.5 text-[13px] text-muted">
      <p>
        On <span className="font-medium text-ink">{server ?? "a deleted connection"}</span>
        {client && `, asked by ${describe(client)}`}
      </p>
      {tool_description && (
        <blockquote className={clsx("border-l-2 pl-2.5", brief ? "line-clamp-2" : "whitespace-pre-wrap")}>
          The tool says: {unmask(tool_description)}
        </blockquote>
      )}
    </div>
  );
}

import { useChange } from "@/api/change";
import { body, client, refresh, type Schemas } from "@/api/client";
import { useViewer } from "@/api/viewer";
import { plain } from "@/lib/errors";
import { Status } from "@/ui/badge";
import { Segments } from "@/ui/tabs";
import type { Connection, Tool } from "./types";

type Effect = Tool["effect"];

const EFFECTS = [
  { value: "allow", label: "Allow", tone: "good" },
  { value: "ask", label: "Ask", tone: "warn" },
  { value: "deny", label: "Deny", tone: "bad" },
] as const;

/** The user's rules that name just this tool, with no condition. Rules that say more are left alone. */
async function plainRules(user: string | null, tool: string): Promise<Schemas["RulePublic"][]> {
  const found: Schemas["RulePublic"][] = [];
  let cursor: string | null | undefined;
  do {
    const page = await body(
      client.GET("/v1/policies", { params: { query: { level: "user", user, cursor, limit: 1000 } } }),
    );
    found.push(...page.data);
    cursor = page.next_cursor;
  } while (cursor);
  return found.filter((rule) => rule.tool === tool && !(rule.server || rule.when || rule.after || rule.remember));
}

async function setEffect(user: string | null, name: string, own: string, effect: Effect): Promise<void> {
  const tool = `${name}.${own}`;
  const old = await plainRules(user, tool);
  // The new rules come first, with the old ones' limits. While both stand, the stricter wins.
  // Only an `allow` takes trusted keys.
  const limits = old
    .flatMap((rule) => rule.arguments ?? [])
    .map((each) => (effect === "allow" ? each : { ...each, trusted_keys: null }))
    .filter((each) => Object.values(each).some(Boolean));
  for (const each of limits.length ? limits : [undefined]) {
    await client.POST("/v1/policies", { body: { tool, effect, arguments: each } });
  }
  for (const { id } of old) await client.DELETE("/v1/policies/{id}", { params: { path: { id } } });
  const verdict = await body(client.POST("/v1/policies/explain", { body: { tool } }));
  if (verdict.effect !== effect && limits.length === 0) {
    throw new Error(`Your rule is saved, but it does not decide. ${plain(verdict.reason)}`);
  }
}

export function EffectSwitch({ connection, tool, isMine }: { connection: Connection; tool: Tool; isMine: boolean }) {
  const { me } = useViewer();
  const change = useChange({
    mutationFn: (effect: Effect) => setEffect(me.user, connection.name, tool.name, effect),
    scope: { id: `${connection.id}/${tool.name}` },
    onSettled: () => refresh("/v1/connections", "/v1/policies"),
  });
  // A rule would read the star as a pattern, and so cover other tools.
  if (!isMine || tool.name.includes("*")) return <Status status={tool.effect} />;
  return (
    <Segments
      label={`When ${tool.name} is called`}
      value={change.isPending ? change.variables : tool.effect}
      options={EFFECTS}
      onChange={change.mutate}
    />
  );
}

import type { ReactNode } from "react";
import type { Schemas } from "@/api/client";
import { setByOthers, useViewer } from "@/api/viewer";
import { count, money } from "@/lib/format";
import { personLabel } from "@/lib/names";
import { Badge } from "@/ui/badge";
import { Progress } from "@/ui/progress";
import { Time } from "@/ui/time";
import { usePersonLabel } from "@/work/person";

export type Quota = Schemas["QuotaPublic"];

export const METRICS = { cost_usd: "Cost", tokens: "Tokens", tool_calls: "Tool calls" };
export const LEVELS = {
  user: "One user",
  team: "One team",
  each_user: "Each user",
  each_team: "Each team",
  deployment: "Everyone together",
};

export function quotaName({ level, user, team, metric, period }: Quota, person = personLabel(user)): string {
  const shared = level === "each_user" && team ? `Each user of ${team}` : LEVELS[level];
  const who = level === "user" ? person : level === "team" ? `Team ${team}` : shared;
  return `${who} · ${METRICS[metric]} a ${period}`;
}

export function QuotaRow({ quota, children }: { quota: Quota; children?: ReactNode }) {
  const amount = (value: string) => (quota.metric === "cost_usd" ? money(value) : count(Number(value)));
  const share = Number(quota.limit) ? Number(quota.used) / Number(quota.limit) : 1;
  const name = quotaName(quota, usePersonLabel(quota.user));
  const setter = setByOthers(quota, useViewer());
  return (
    <div className="flex items-center gap-3 px-4 py-3 text-[13px]">
      <div className="grid min-w-0 flex-1 grid-cols-1 items-center gap-x-6 gap-y-2 sm:grid-cols-2">
        <div>
          <p className="flex items-center gap-2 font-medium">
            <span className="min-w-0">{name}</span>
            {quota.used != null && share >= 1 && <Badge tone="bad">Reached</Badge>}
          </p>
          <p className="text-muted text-xs">
            Resets <Time at={quota.resets_at} />
            {setter && ` · ${setter}`}
          </p>
        </div>
        {quota.used == null ? (
          <p className="tabular-nums">
            {amount(quota.limit)}{" "}
            <span className="text-muted">
              {quota.level === "deployment" ? "for all teams together" : "for each, unless they have their own"}
            </span>
          </p>
        ) : (
          <div className="grid gap-1.5">
            <p className="tabular-nums">
              {amount(quota.used)} <span className="text-muted">of {amount(quota.limit)}</span>
            </p>
            <Progress label={name} share={share} />
          </div>
        )}
      </div>
      {children}
    </div>
  );
}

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

const userOf = ({ level, user, used_by }: Quota) => (level === "each_user" ? (used_by ?? null) : user);

export function quotaName(quota: Quota, person = personLabel(userOf(quota))): string {
  const { level, team, used_by, metric, period } = quota;
  const shared = level === "each_user" && team ? `Each user of ${team}` : LEVELS[level];
  const who = level === "user" ? person : level === "team" ? `Team ${team}` : shared;
  const counted = `${METRICS[metric]} a ${period}`;
  if (used_by) return `${level === "each_user" ? person : `Team ${used_by}`} · ${counted}, by default`;
  return `${who} · ${counted}`;
}

const useQuotaName = (quota: Quota) => quotaName(quota, usePersonLabel(userOf(quota)));

export const QuotaName = ({ quota }: { quota: Quota }) => useQuotaName(quota);

export function QuotaRow({ quota, children }: { quota: Quota; children?: ReactNode }) {
  const amount = (value: string) => (quota.metric === "cost_usd" ? money(value) : count(Number(value)));
  const share = Number(quota.limit) ? Number(quota.used) / Number(quota.limit) : 1;
  const name = useQuotaName(quota);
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

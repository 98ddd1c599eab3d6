import { Link } from "@tanstack/react-router";
import { ChevronRight } from "lucide-react";
import type { ReactNode } from "react";
import { usePaged, useUpTo } from "@/api/paged";
import { useViewer } from "@/api/viewer";
import { causeOf } from "@/lib/errors";
import { unmask } from "@/lib/json";
import { isRecent } from "@/pages/approvals/history";
import { HEALTH_NAMES } from "@/pages/connections/health";
import type { Connection } from "@/pages/connections/types";
import { QuotaName } from "@/pages/usage/quota";
import { Badge, type Tone } from "@/ui/badge";
import { Section } from "@/ui/page";
import { Failed } from "@/ui/states";
import { Time } from "@/ui/time";
import { Person } from "@/work/person";

const MOST_SHOWN = 3;
// Enough to say how many more there are.
const limit = 20;
const POLLING = { refetchInterval: 30_000 };

type Place = { to: string; search?: Record<string, string | undefined> };
type Item = Place & { key: string; title: ReactNode; note: ReactNode; user?: string | null };
type Group = { title: string; tone: Tone; all: Place; hasMore: boolean; items: Item[]; note?: string };

const connectionItem = ({ id, name, user, team, shared }: Connection, note: ReactNode): Item => ({
  key: id,
  to: `/connections/${id}`,
  title: shared ? `${name}, for everyone in ${team}` : name,
  user,
  note,
});

/** Each list holds only what the viewer may manage. */
function useGroups() {
  const { isAnyAdmin } = useViewer();
  const approvals = usePaged("/v1/approvals", { query: { status: "pending", limit } }, POLLING);
  const calls = usePaged("/v1/calls", { query: { status: "unknown", limit } }, POLLING);
  const shared = isAnyAdmin ? undefined : false;
  const connections = usePaged("/v1/connections", { query: { failing: true, shared, limit } }, POLLING);
  // Only an admin's change blocks one, so this is not polled.
  const blocked = useUpTo(limit, usePaged("/v1/connections", { query: { status: "blocked", shared } }));
  const schedules = usePaged("/v1/schedules", { query: { health: "failing", limit } }, POLLING);
  const webhooks = usePaged("/v1/webhooks", { query: { failing: true, limit } }, { ...POLLING, enabled: isAnyAdmin });
  const quotas = usePaged("/v1/quotas/reached", { query: { limit } }, POLLING);

  const whose = isAnyAdmin ? "everyone" : undefined;
  const toSchedules = { to: "/agents/schedules", search: { health: "failing", whose } };
  const toQuotas = { to: isAnyAdmin ? "/settings/quotas" : "/usage" };
  const groups: Group[] = [
    {
      title: "Waiting for approval",
      tone: "warn",
      all: { to: "/approvals" },
      hasMore: approvals.hasMore,
      items: approvals.rows.map(({ id, tool, user, expires_at }) => ({
        key: id,
        to: `/approvals/details/${id}`,
        title: unmask(tool),
        user,
        note: (
          <>
            Expires <Time at={expires_at} />
          </>
        ),
      })),
    },
    {
      title: "Unknown outcomes",
      note: "Check each on its server. It leaves Home after a week, and stays under Approvals.",
      tone: "bad",
      all: { to: "/approvals/unknown" },
      hasMore: calls.hasMore && calls.rows.every(isRecent),
      items: calls.rows.filter(isRecent).map(({ id, tool, user, created_at }) => ({
        key: id,
        to: `/calls/${id}`,
        title: unmask(tool),
        user,
        note: (
          <>
            Made <Time at={created_at} />, and may have run
          </>
        ),
      })),
    },
    {
      title: "Failing connections",
      tone: "bad",
      all: { to: "/connections/failing" },
      hasMore: connections.hasMore,
      items: connections.rows.map((connection) => connectionItem(connection, HEALTH_NAMES[connection.health])),
    },
    {
      title: "Blocked connections",
      tone: "bad",
      all: { to: "/connections/blocked" },
      hasMore: blocked.hasMore,
      items: blocked.rows.map((connection) =>
        connectionItem(connection, "Its server was removed, or is no longer allowed"),
      ),
    },
    {
      title: "Failing schedules",
      tone: "bad",
      all: toSchedules,
      hasMore: schedules.hasMore,
      items: schedules.rows.map(({ id, name, agent, user, problem }) => ({
        key: id,
        ...toSchedules,
        title: name || agent,
        user,
        note: problem && causeOf(problem),
      })),
    },
    {
      title: "Failing webhooks",
      tone: "bad",
      all: { to: "/settings/webhooks" },
      hasMore: webhooks.hasMore,
      items: webhooks.rows.map(({ id, description, url, disabled_reason }) => ({
        key: id,
        to: `/settings/webhooks/${id}`,
        title: description || url,
        note: disabled_reason ? `Disabled. ${disabled_reason}` : "Its endpoint is not taking deliveries",
      })),
    },
    {
      title: "Quotas reached",
      tone: "bad",
      all: toQuotas,
      hasMore: quotas.hasMore,
      items: quotas.rows.map((quota) => ({
        key: `${quota.id} ${quota.used_by}`,
        ...toQuotas,
        title: <QuotaName quota={quota} />,
        note: (
          <>
            Resets <Time at={quota.resets_at} />
            {!isAnyAdmin && " · An admin can raise it"}
          </>
        ),
      })),
    },
  ];
  const failed = [approvals, calls, connections, blocked, schedules, webhooks, quotas].filter(({ error }) => error);
  return { groups: groups.filter(({ items }) => items.length > 0), failed };
}

/** Shows nothing while all is well. */
export function Attention() {
  const { groups, failed } = useGroups();
  if (groups.length === 0 && failed.length === 0) return null;
  return (
    <Section title="Needs attention">
      {failed[0] && <Failed error={failed[0].error} retry={() => failed.map(({ retry }) => retry())} />}
      {groups.map((group) => (
        <GroupCard key={group.title} {...group} />
      ))}
    </Section>
  );
}

function GroupCard({ title, tone, all, hasMore, items, note: footnote }: Group) {
  const { me } = useViewer();
  return (
    <section aria-label={title} className="card overflow-clip text-[13px]">
      <div className="flex h-9 items-center gap-2 bg-canvas px-4">
        <h3 className="font-medium">{title}</h3>
        <Badge tone={tone}>
          {items.length}
          {hasMore && "+"}
        </Badge>
        {(hasMore || items.length > MOST_SHOWN) && (
          <Link {...all} className="link ml-auto">
            See all
          </Link>
        )}
      </div>
      <ul>
        {items.slice(0, MOST_SHOWN).map(({ key, title, note, user, to, search }) => (
          <li key={key} className="relative flex items-center gap-3 border-t px-4 py-2 hover:bg-canvas">
            <div className="wrap-anywhere min-w-0 flex-1">
              <Link to={to} search={search} className="row-link">
                {title}
              </Link>
              <p className="text-muted text-xs">
                {user && user !== me.user && (
                  <>
                    For <Person user={user} /> ·{" "}
                  </>
                )}
                {note}
              </p>
            </div>
            <ChevronRight aria-hidden className="size-4 shrink-0 text-muted" />
          </li>
        ))}
      </ul>
      {footnote && <p className="border-t px-4 py-2 text-muted text-xs">{footnote}</p>}
    </section>
  );
}

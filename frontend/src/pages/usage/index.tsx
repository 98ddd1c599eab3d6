import { Link } from "@tanstack/react-router";
import { ChartColumn, X } from "lucide-react";
import { api } from "@/api/client";
import { whole } from "@/api/paged";
import { useViewer } from "@/api/viewer";
import { words } from "@/lib/format";
import { useQueryString } from "@/lib/location";
import { Button, buttonClass } from "@/ui/button";
import { DownloadButton } from "@/ui/download";
import { List } from "@/ui/list";
import { Page, Section } from "@/ui/page";
import { Empty, Loaded } from "@/ui/states";
import { Segments } from "@/ui/tabs";
import { NameFilter } from "@/work/pickers";
import { Breakdown } from "./breakdown";
import { TIME_ZONE, usePeriod } from "./period";
import { QuotaRow } from "./quota";
import { ReachedQuotas } from "./reached";
import { csvFile, type Dimension, FILTERS, useReport } from "./report";
import { Totals } from "./totals";
import { Trends } from "./trends";

const MOST_QUOTAS = 6;

export default function Usage() {
  const { me, isAdmin, isAnyAdmin, isAuditor } = useViewer();
  const [search, change] = useQueryString();
  const period = usePeriod("30");
  const active = FILTERS.filter((name) => search[name]);
  const selection = { days: period.days, filters: Object.fromEntries(active.map((name) => [name, search[name]])) };
  const daily = useReport(selection, "day", "model");
  const tools = useReport(selection, "tool");

  const seesTeams = isAdmin || (isAuditor && !me.team);
  const people: Dimension[] = seesTeams ? ["user", "team"] : isAnyAdmin || isAuditor ? ["user"] : [];
  const chips = active.filter((name) => !people.includes(name));
  const isTeamPaid = useReport(selection, "billed_to").data?.data.some((row) => row.billed_to === "team");
  const payers: Dimension[] = isTeamPaid || search.by === "billed_to" ? ["billed_to"] : [];
  const dimensions: Dimension[] = ["model", "agent", "tool", ...people, ...payers, "day"];
  const by = dimensions.find((name) => name === search.by) ?? "model";
  const options = dimensions.map((value) => ({ value, label: words(value) }));

  return (
    <Page
      title="Usage"
      description={`What ${people.length ? "agents" : "your agents"} and tools have used. Days are in ${TIME_ZONE}.`}
      actions={period.control}
    >
      {people.length > 0 && (
        <search aria-label="Usage" className="flex max-w-lg gap-2">
          <NameFilter kind="user" />
          {people.includes("team") && <NameFilter kind="team" />}
        </search>
      )}
      {chips.length > 0 && (
        <div className="flex flex-wrap gap-2">
          {chips.map((name) => (
            <Button key={name} size="sm" className="max-w-full" onClick={() => change({ [name]: undefined })}>
              <span className="sr-only">Remove the filter </span>
              <span className="text-muted">{words(name)}</span> <span className="truncate">{search[name]}</span>
              <X aria-hidden className="size-3.5 shrink-0" />
            </Button>
          ))}
        </div>
      )}
      <Loaded query={daily}>
        {({ data, total }) =>
          data.length === 0 ? (
            <Nothing isFiltered={active.length > 0} />
          ) : (
            <div aria-busy={daily.isPlaceholderData || !tools.isFetched} className="grid grid-cols-1 gap-4">
              <Totals total={total} tools={tools.data?.data} />
              <Trends rows={data} selection={selection} />
            </div>
          )
        }
      </Loaded>
      {Boolean(daily.data?.data.length) && (
        <Section
          title="Breakdown"
          actions={
            <>
              <Segments label="Break down by" value={by} options={options} onChange={(by) => change({ by })} />
              <DownloadButton file={csvFile(selection, by)}>CSV</DownloadButton>
            </>
          }
        >
          <Breakdown key={by} selection={selection} by={by} />
        </Section>
      )}
      {isAnyAdmin && !search.user && !search.team && <ReachedQuotas />}
      <Quotas user={search.user} team={search.team} />
    </Page>
  );
}

function Nothing({ isFiltered }: { isFiltered: boolean }) {
  const canStart = !useViewer().isAuditor && !isFiltered;
  const start = (
    <Link to="/sessions/new" className={buttonClass({ variant: "primary" })}>
      Start a session
    </Link>
  );
  return (
    <Empty icon={ChartColumn} title="No usage in this period" action={canStart && start}>
      Every model request and tool call is counted here. Choose a longer period{isFiltered && ", or remove a filter"}.
    </Empty>
  );
}

/** The fullest of the quotas, or all that bind the page's user or team. */
function Quotas({ user, team }: { user?: string; team?: string }) {
  const { isAnyAdmin } = useViewer();
  const isFiltered = Boolean(user ?? team);
  const params = { query: { limit: 100, ...(user ? { for_user: user } : { for_team: team }) } };
  const query = api.useQuery("get", "/v1/quotas", { params }, { refetchInterval: 30_000 });
  const fullness = ({ used, limit }: { used?: string | null; limit: string }) => Number(used ?? 0) / Number(limit) || 0;
  const quotas = query.data?.data.toSorted((one, other) => fullness(other) - fullness(one)) ?? [];
  const manage = (
    <Link to="/settings/quotas" className={buttonClass()}>
      {quotas.length > MOST_QUOTAS ? "See all quotas" : "Manage quotas"}
    </Link>
  );
  return (
    <Section
      title="Quotas"
      description="Each counts its own day or month, whatever the period above."
      actions={isAnyAdmin && manage}
    >
      <List
        list={whole(isAnyAdmin && !isFiltered ? quotas.slice(0, MOST_QUOTAS) : quotas, query)}
        label="Quotas"
        empty={
          <p className="rounded-lg border border-line-strong border-dashed p-4 text-muted">
            {isFiltered
              ? `No quota limits this ${user ? "user" : "team as a whole"}.`
              : isAnyAdmin
                ? "No quota is set. Add one to cap cost, tokens or tool calls."
                : "No quota limits you. An admin can set one."}
          </p>
        }
      >
        {(quota) => <QuotaRow quota={quota} />}
      </List>
    </Section>
  );
}

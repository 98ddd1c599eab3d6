import { Link } from "@tanstack/react-router";
import { api, hasStatus, type Schemas } from "@/api/client";
import { useViewer } from "@/api/viewer";
import { unmask } from "@/lib/json";
import { useSubpath } from "@/lib/location";
import { NotFound } from "@/shell/fallbacks";
import { Badge, Status } from "@/ui/badge";
import { ErrorNotice, Notice } from "@/ui/notice";
import { Facts, Page, Section } from "@/ui/page";
import { Loaded } from "@/ui/states";
import { Time } from "@/ui/time";
import { ApprovalLink, useMayReadApproval } from "@/work/approval-link";
import { Arguments } from "@/work/arguments";
import { Outcome } from "@/work/outcome";
import { Person } from "@/work/person";
import { isEnding, Steps, statusIn } from "./audit/trail";

const POLL_MS = 5000;

export default function CallRoute() {
  const [id] = useSubpath();
  return id ? <CallPage key={id} id={id} /> : <NotFound />;
}

/** An auditor, and anyone once the call is erased, gets only what the ledger has. */
function CallPage({ id }: { id: string }) {
  const { isAuditor } = useViewer();
  const params = { path: { id } };
  const query = api.useQuery(
    "get",
    "/v1/calls/{id}",
    { params },
    { enabled: !isAuditor, refetchInterval: ({ state }) => state.data?.finished_at === null && POLL_MS },
  );
  const trail = api.useQuery(
    "get",
    "/v1/ledger/calls/{id}",
    { params },
    { refetchInterval: ({ state }) => !state.data?.entries.some(isEnding) && POLL_MS },
  );
  const call = query.data;
  const tool = call?.tool ?? trail.data?.entries[0]?.tool;
  const status = call?.status ?? (trail.data && statusIn(trail.data));
  const session = call?.session_id ? { to: `/sessions/${call.session_id}`, label: "Its session" } : undefined;
  return (
    <Page
      narrow
      title={tool ? unmask(tool) : "Call"}
      badge={
        <>
          {status && <Status status={status} />}
          {call?.edited && <Badge tone="warn">Edited</Badge>}
        </>
      }
      back={isAuditor ? { to: "/audit", label: "Audit" } : session}
    >
      {isAuditor || hasStatus(query.error, 404) ? (
        <Loaded query={trail}>{(found) => <FromLedger trail={found} />}</Loaded>
      ) : (
        <Loaded query={query}>{(found) => <Details call={found} />}</Loaded>
      )}
      {trail.data && (
        <Section title="From request to outcome" description="Each step is a signed entry of the ledger.">
          <Steps trail={trail.data} />
        </Section>
      )}
      {call && !hasStatus(trail.error, 404) && <ErrorNotice error={trail.error} />}
    </Page>
  );
}

function FromLedger({ trail: { entries } }: { trail: Schemas["CallTrail"] }) {
  const [first] = entries;
  if (!first) return null;
  return (
    <>
      <Notice>The ledger holds only digests of its arguments and result. Open a step to check a copy of them.</Notice>
      <Facts
        facts={{
          For: first.user ? <Person withId user={first.user} team={first.team} /> : "An erased user",
          From: first.run_id ? (
            <Link to="/audit" search={{ work: first.run_id }} className="link">
              An agent's run
            </Link>
          ) : (
            "A direct call"
          ),
        }}
      />
    </>
  );
}

function Details({ call }: { call: Schemas["CallPublic"] }) {
  const hasApproval = useMayReadApproval(call.approval_id) && !call.erased_at;
  return (
    <>
      {call.erased_at ? (
        <Notice>Its arguments and result were erased, since it is older than the retention period.</Notice>
      ) : (
        <div className="card p-4">
          <Arguments values={call.arguments} />
        </div>
      )}
      {call.finished_at && !call.erased_at && (
        <Section title="Result">
          <Outcome call={call} />
        </Section>
      )}
      <Facts
        facts={{
          For: <Person withId user={call.user} team={call.team} />,
          Made: <Time at={call.created_at} />,
          Approval: hasApproval && <ApprovalLink id={call.approval_id}>Open it</ApprovalLink>,
        }}
      />
    </>
  );
}

import { useParams } from "@tanstack/react-router";
import { api, hasStatus } from "@/api/client";
import { useViewer } from "@/api/viewer";
import { RunRequest } from "@/pages/approvals/request";
import { Result } from "@/pages/approvals/result";
import { Notice } from "@/ui/notice";
import { Facts, Section } from "@/ui/page";
import { Loaded } from "@/ui/states";
import { Time } from "@/ui/time";
import { ApprovalFacts } from "@/work/approval-facts";
import { Arguments, ToolName } from "@/work/arguments";
import { ConsentReturn } from "@/work/consent";
import { type Approval, isUnfinished, useDecision } from "@/work/decision";
import { WhyItAsks } from "@/work/origins";
import { Decider, Person } from "@/work/person";
import { Heading, NotYours } from "./layout";

const POLL_MS = 5000;
const TITLES: Record<Approval["status"], string> = {
  pending: "Approve this action?",
  approved: "This was approved",
  denied: "This was denied",
  expired: "This request has expired",
  cancelled: "This request was withdrawn",
};

export default function ApprovalPage() {
  const { id }: { id?: string } = useParams({ strict: false });
  const query = api.useQuery(
    "get",
    "/v1/approvals/{id}",
    { params: { path: { id: `apr_${id}` } } },
    { refetchInterval: ({ state }) => isUnfinished(state.data) && POLL_MS },
  );
  if (hasStatus(query.error, 404)) return <NotYours noun="request" />;
  return <Loaded query={query}>{(approval) => <Details approval={approval} />}</Loaded>;
}

function Details({ approval }: { approval: Approval }) {
  const { controls } = useDecision(approval);
  const isOwn = useViewer().me.user === approval.user;
  const isPending = approval.status === "pending";
  const needsAnother = isPending && isOwn && approval.approver === "team";
  return (
    <>
      <ConsentReturn />
      <div aria-live="polite">
        <Heading title={needsAnother ? "Someone else must approve this" : TITLES[approval.status]}>
          <Summary approval={approval} />
        </Heading>
      </div>
      {approval.note && <Notice title="Note">{approval.note}</Notice>}
      <div className="card">
        <div className="grid grid-cols-1 gap-3.5 p-4">
          <h2>
            <ToolName tool={approval.tool} />
          </h2>
          <ApprovalFacts approval={approval} />
          <RunRequest request={approval.request} />
          <div className="border-y py-3.5">
            <Arguments values={approval.arguments} />
          </div>
          <WhyItAsks approval={approval} />
          <Facts
            facts={{
              For: isOwn ? "You" : <Person withId user={approval.user} />,
              Asked: <Time at={approval.created_at} />,
              Expires: isPending && <Time at={approval.expires_at} />,
            }}
          />
        </div>
        {isPending && <div className="sticky bottom-0 rounded-b-lg border-t bg-surface px-4 py-3">{controls}</div>}
      </div>
      {approval.requested_arguments && (
        <Section title="Before it was edited">
          <Arguments values={approval.requested_arguments} />
        </Section>
      )}
      {approval.status === "approved" && <Result id={approval.call_id} outcome={approval.outcome} />}
    </>
  );
}

function Summary({ approval: { status, decided_by, decided_at } }: { approval: Approval }) {
  const { me } = useViewer();
  if (status === "pending") return "Nothing is sent until it is approved.";
  if (status === "expired") return "Nobody decided in time, so nothing was sent.";
  if (status === "cancelled") return "It was cancelled before anyone decided, so nothing was sent.";
  return (
    <>
      Decided {decided_at && <Time at={decided_at} />}
      {decided_by && <> by {decided_by === me.user ? "you" : <Decider user={decided_by} />}</>}
      {status === "denied" && ", so nothing was sent"}. You can close this page.
    </>
  );
}

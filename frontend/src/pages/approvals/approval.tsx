import { api } from "@/api/client";
import { useRows } from "@/api/paged";
import { unmask } from "@/lib/json";
import { Status } from "@/ui/badge";
import { Facts, Page, Section } from "@/ui/page";
import { Loaded } from "@/ui/states";
import { Time } from "@/ui/time";
import { ApprovalFacts } from "@/work/approval-facts";
import { Arguments } from "@/work/arguments";
import { type Approval, isUnfinished, useDecision } from "@/work/decision";
import { WhyItAsks } from "@/work/origins";
import { Decider, Person } from "@/work/person";
import { RunRequest } from "./request";
import { Result } from "./result";
import { Origin } from "./row";

const POLL_MS = 5000;

export function ApprovalPage({ id }: { id: string }) {
  const query = api.useQuery(
    "get",
    "/v1/approvals/{id}",
    { params: { path: { id } } },
    { refetchInterval: ({ state }) => isUnfinished(state.data) && POLL_MS },
  );
  return (
    <Page
      narrow
      title={query.data?.tool ?? "Approval"}
      badge={
        query.data && (
          <>
            <Status status={query.data.status} />
            {query.data.status === "approved" && query.data.outcome && query.data.outcome !== "succeeded" && (
              <Status status={query.data.outcome} />
            )}
          </>
        )
      }
      back={{ to: "/approvals", label: "Approvals" }}
    >
      <Loaded query={query}>{(approval) => <Details approval={approval} />}</Loaded>
    </Page>
  );
}

function Details({ approval }: { approval: Approval }) {
  const { controls } = useDecision(approval);
  const isPending = approval.status === "pending";
  return (
    <>
      <div className="card">
        <div className="grid grid-cols-1 gap-3.5 p-4">
          <RunRequest request={approval.request} />
          <ApprovalFacts approval={approval} />
          <Arguments values={approval.arguments} />
          <WhyItAsks approval={approval} />
        </div>
        {isPending && <div className="sticky bottom-0 rounded-b-lg border-t bg-canvas px-4 py-3">{controls}</div>}
      </div>
      {approval.requested_arguments && (
        <Section title="Before it was edited">
          <Arguments values={approval.requested_arguments} />
        </Section>
      )}
      {approval.status === "approved" && <Result id={approval.call_id} outcome={approval.outcome} />}
      <Facts
        facts={{
          For: <Person withId user={approval.user} team={approval.team} />,
          From: <Origin approval={approval} />,
          Asked: <Time at={approval.created_at} />,
          Expires: isPending && <Time at={approval.expires_at} />,
          Decided: approval.decided_at && (
            <>
              <Time at={approval.decided_at} />
              {approval.decided_by && " by "}
              <Decider withId user={approval.decided_by} />
            </>
          ),
          Note: approval.note,
          Remembered: remembered(approval),
          Metadata: Object.keys(approval.metadata).length > 0 && <Arguments values={approval.metadata} />,
        }}
      />
      {approval.session_id && <Conversation id={approval.session_id} runId={approval.run_id} />}
    </>
  );
}

function remembered({ remember, new_hosts }: Approval): string | null {
  if (remember === "host") return `Addresses on ${unmask(new_hosts.join(", "))}, for this connection`;
  return remember && (remember === "always" ? "Always" : "For the session");
}

/** The agent's last words in the run, for those who may read the session. */
function Conversation({ id, runId }: { id: string; runId: string | null }) {
  const said = (useRows("/v1/sessions/{id}/messages", { path: { id } }, 50) ?? [])
    .filter((message) => message.run_id === runId && message.role === "assistant")
    .map(({ content }) => content.flatMap((part) => (part.type === "text" ? [part.text] : [])))
    .find((texts) => texts.length > 0);
  if (!said) return null;
  return (
    <div className="border-t pt-6">
      <Section title="In this run">
        <Facts facts={{ "The agent": <p className="line-clamp-6 whitespace-pre-wrap">{said.join("\n")}</p> }} />
      </Section>
    </div>
  );
}

import { api } from "@/api/client";
import { Status } from "@/ui/badge";
import { Facts, Section } from "@/ui/page";
import type { Approval } from "@/work/decision";
import { Outcome } from "@/work/outcome";
import { Waiting } from "@/work/waiting";

/** An approver cannot read another person's call, and sees only how it ended. */
export function Result({ id, outcome }: { id: string; outcome: Approval["outcome"] }) {
  const { data: call } = api.useQuery(
    "get",
    "/v1/calls/{id}",
    { params: { path: { id } } },
    { refetchInterval: ({ state }) => state.data?.finished_at === null && 2000 },
  );
  if (!call) return outcome && <Facts facts={{ Outcome: <Status status={outcome} /> }} />;
  return (
    <Section title="Result" actions={<Status status={call.status} />}>
      <Waiting waits={call.waiting_on.filter(({ type }) => type !== "approval")} user={call.user} />
      <Outcome call={call} />
    </Section>
  );
}

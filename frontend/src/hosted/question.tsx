import { useParams } from "@tanstack/react-router";
import { api, hasStatus, type Schemas } from "@/api/client";
import { useViewer } from "@/api/viewer";
import { Status } from "@/ui/badge";
import { Facts } from "@/ui/page";
import { Loaded } from "@/ui/states";
import { Time } from "@/ui/time";
import { ToolName } from "@/work/arguments";
import { ConsentReturn } from "@/work/consent";
import { Waiting } from "@/work/waiting";
import { Heading, NotYours } from "./layout";

const POLL_MS = 3000;

export default function QuestionPage() {
  const { id = "" }: { id?: string } = useParams({ strict: false });
  const { mayActFor } = useViewer();
  const query = api.useQuery(
    "get",
    "/v1/calls/{id}",
    { params: { path: { id } } },
    { refetchInterval: ({ state }) => state.data?.finished_at === null && POLL_MS },
  );
  if (hasStatus(query.error, 404) || (query.data && !mayActFor(query.data.user))) return <NotYours noun="question" />;
  return <Loaded query={query}>{(call) => <Details call={call} />}</Loaded>;
}

function Details({ call }: { call: Schemas["CallPublic"] }) {
  const isWaiting = call.waiting_on.length > 0;
  return (
    <>
      <ConsentReturn />
      <div aria-live="polite">
        {isWaiting ? (
          <Heading title="Your answer is needed">The work goes on once you have answered.</Heading>
        ) : (
          <Heading title="Nothing is waiting for you">
            The question was answered, or is no longer open. You can close this page.
          </Heading>
        )}
      </div>
      <Waiting waits={call.waiting_on} user={call.user} />
      <Facts
        facts={{
          Action: <ToolName tool={call.tool} />,
          Started: <Time at={call.created_at} />,
          Status: !isWaiting && <Status status={call.status} />,
        }}
      />
    </>
  );
}

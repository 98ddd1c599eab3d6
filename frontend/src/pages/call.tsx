import { Link } from "@tanstack/react-router";
import { api, type Schemas } from "@/api/client";
import { unmask } from "@/lib/json";
import { useSubpath } from "@/lib/location";
import { NotFound } from "@/shell/fallbacks";
import { Status } from "@/ui/badge";
import { Notice } from "@/ui/notice";
import { Facts, Page, Section } from "@/ui/page";
import { Loaded } from "@/ui/states";
import { Time } from "@/ui/time";
import { Arguments } from "@/work/arguments";
import { Outcome } from "@/work/outcome";
import { Person } from "@/work/person";

export default function CallRoute() {
  const [id] = useSubpath();
  return id ? <CallPage key={id} id={id} /> : <NotFound />;
}

function CallPage({ id }: { id: string }) {
  const query = api.useQuery("get", "/v1/calls/{id}", { params: { path: { id } } });
  const call = query.data;
  return (
    <Page
      narrow
      title={call ? unmask(call.tool) : "Call"}
      badge={call && <Status status={call.status} />}
      back={call?.session_id ? { to: `/sessions/${call.session_id}`, label: "Its session" } : undefined}
    >
      <Loaded query={query}>{(found) => <Details call={found} />}</Loaded>
    </Page>
  );
}

function Details({ call }: { call: Schemas["CallPublic"] }) {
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
          Approval: call.approval_id && !call.erased_at && (
            <Link to={`/approvals/details/${call.approval_id}`} className="link">
              Open it
            </Link>
          ),
        }}
      />
    </>
  );
}

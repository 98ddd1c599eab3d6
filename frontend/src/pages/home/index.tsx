import { Link, Navigate } from "@tanstack/react-router";
import { api } from "@/api/client";
import { whole } from "@/api/paged";
import { useViewer } from "@/api/viewer";
import { ModelNotice, Start } from "@/pages/sessions/start";
import { SessionTable } from "@/pages/sessions/table";
import { Page, Section } from "@/ui/page";
import { Failed, Loading } from "@/ui/states";
import { Attention } from "./attention";
import { FirstRun } from "./first-run";

const RECENT = 6;

export default function Home() {
  return useViewer().isAuditor ? <Navigate to="/audit" replace /> : <Overview />;
}

function Overview() {
  const { me, isAnyAdmin } = useViewer();
  const { user } = me;
  // A member's list has their team's connections too, unless it names them. An admin's has everyone's.
  const connections = api.useQuery("get", "/v1/connections", {
    params: { query: { user: isAnyAdmin ? user : undefined, status: "connected", limit: 1 } },
  });
  const sessions = api.useQuery("get", "/v1/sessions", {
    params: { query: { user, order: "updated", limit: RECENT } },
  });
  const approved = api.useQuery("get", "/v1/approvals", { params: { query: { user, status: "approved", limit: 1 } } });
  if (!connections.data || !sessions.data || !approved.data) {
    const failed = [connections, sessions, approved].find(({ error }) => error);
    return (
      <Page narrow title="Home">
        {failed ? <Failed error={failed.error} retry={failed.refetch} /> : <Loading />}
      </Page>
    );
  }
  const recent = sessions.data.data;
  // Someone whose tools only read never approves anything.
  const isNew = recent.length === 0 || (approved.data.data.length === 0 && recent.length < 3);
  if (isNew) return <FirstRun connection={connections.data.data[0]} session={recent[0]} />;
  const all = (
    <Link to="/sessions" className="link text-[13px]">
      See all
    </Link>
  );
  return (
    <Page narrow title="What should your agent do?">
      <Start />
      <ModelNotice />
      <Attention />
      <Section title="Recent sessions" actions={all}>
        <SessionTable list={whole(recent)} />
      </Section>
    </Page>
  );
}

import { Link } from "@tanstack/react-router";
import { Plus } from "lucide-react";
import { usePaged } from "@/api/paged";
import { useQueryString, useSubpath } from "@/lib/location";
import { buttonClass } from "@/ui/button";
import { Page } from "@/ui/page";
import { useWhose } from "@/work/whose";
import { SessionPage } from "./session";
import { ModelNotice, Start } from "./start";
import { SessionTable } from "./table";

export default function Sessions() {
  const [id] = useSubpath();
  if (id === "new") return <NewSession />;
  return id ? <SessionPage key={id} id={id} /> : <AllSessions />;
}

function AllSessions() {
  const whose = useWhose();
  const list = usePaged("/v1/sessions", { query: { user: whose.user } });
  const start = (
    <Link to="/sessions/new" className={buttonClass({ variant: "primary" })}>
      <Plus aria-hidden className="size-3.5" />
      New session
    </Link>
  );
  return (
    <Page
      title="Sessions"
      description="Conversations with agents. They go on when you close the page."
      actions={
        <>
          {whose.control}
          <Link to="/runs" className={buttonClass()}>
            All runs
          </Link>
          {list.rows.length > 0 && start}
        </>
      }
    >
      <SessionTable list={list} showsUser={whose.isEveryone} action={start} />
    </Page>
  );
}

function NewSession() {
  const [{ agent }] = useQueryString();
  return (
    <Page narrow title="New session" back={{ to: "/sessions", label: "Sessions" }}>
      <Start key={agent} agent={agent} autoFocus />
      <ModelNotice />
    </Page>
  );
}

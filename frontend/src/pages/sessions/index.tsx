import { Link } from "@tanstack/react-router";
import { Plus } from "lucide-react";
import { useEffect, useEffectEvent, useState } from "react";
import { usePaged } from "@/api/paged";
import { useQueryString, useSubpath } from "@/lib/location";
import { buttonClass } from "@/ui/button";
import { SearchInput } from "@/ui/field";
import { Page } from "@/ui/page";
import { Segments } from "@/ui/tabs";
import { useWhose } from "@/work/whose";
import { SessionPage } from "./session";
import { ModelNotice, Start } from "./start";
import { SessionTable } from "./table";

const ORDERS = [
  { value: "updated", label: "Last active" },
  { value: "created", label: "Newest" },
] as const;
const TYPING_PAUSE_MS = 250;

export default function Sessions() {
  const [id] = useSubpath();
  if (id === "new") return <NewSession />;
  return id ? <SessionPage key={id} id={id} /> : <AllSessions />;
}

function AllSessions() {
  const whose = useWhose();
  const [search, change] = useQueryString();
  const q = String(search.q ?? "").trim() || undefined;
  const order = search.order === "created" ? "created" : "updated";
  const list = usePaged("/v1/sessions", { query: { user: whose.user, q, order } });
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
          {(q || list.rows.length > 0) && start}
        </>
      }
    >
      <div className="flex flex-wrap items-center justify-between gap-2">
        <SearchBox query={q} onChange={(typed) => change({ q: typed })} />
        <Segments
          label="Order"
          value={order}
          options={ORDERS}
          onChange={(chosen) => change({ order: chosen === "updated" ? undefined : chosen })}
        />
      </div>
      <SessionTable list={list} showsUser={whose.isEveryone} action={start} query={q} />
    </Page>
  );
}

/** Reports what is typed once the typing pauses. */
function SearchBox({ query, onChange }: { query?: string; onChange: (query?: string) => void }) {
  const [typed, setTyped] = useState<string | null>(null);
  const report = useEffectEvent(onChange);
  useEffect(() => {
    if (typed === null) return;
    const timer = setTimeout(() => report(typed.trim() || undefined), TYPING_PAUSE_MS);
    return () => clearTimeout(timer);
  }, [typed]);
  useEffect(() => setTyped((text) => (text?.trim() === (query ?? "") ? text : null)), [query]);
  return (
    <SearchInput
      label="Search titles and messages"
      className="flex-1 basis-64 sm:max-w-sm"
      maxLength={200}
      value={typed ?? query ?? ""}
      onChange={(event) => setTyped(event.target.value)}
    />
  );
}

function NewSession() {
  const [{ agent, version }] = useQueryString();
  return (
    <Page narrow title="New session" back={{ to: "/sessions", label: "Sessions" }}>
      <Start key={`${agent} ${version}`} agent={agent} version={Number(version) || undefined} autoFocus />
      <ModelNotice />
    </Page>
  );
}

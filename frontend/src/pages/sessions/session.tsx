import { Link, useNavigate } from "@tanstack/react-router";
import { ChevronLeft, FolderOpen, FoldVertical } from "lucide-react";
import { useEffect, useRef, useState } from "react";
import { api, hasStatus, refresh, type Schemas } from "@/api/client";
import { useRows } from "@/api/paged";
import { useViewer } from "@/api/viewer";
import { compact, count } from "@/lib/format";
import { Status } from "@/ui/badge";
import { buttonClass, IconButton } from "@/ui/button";
import { Notice } from "@/ui/notice";
import { Page, useTitle } from "@/ui/page";
import { Progress } from "@/ui/progress";
import { Loaded } from "@/ui/states";
import { Person } from "@/work/person";
import { Waiting } from "@/work/waiting";
import { titleOf, useSessionActions } from "./actions";
import { type Conversation, useConversation } from "./conversation";
import { costOf } from "./cost";
import { useDraft } from "./draft";
import { FilesDialog } from "./files";
import { Reply, StopButton } from "./reply";
import { Transcript } from "./transcript";

type Session = Schemas["SessionPublic"];

export function SessionPage({ id }: { id: string }) {
  const query = api.useQuery("get", "/v1/sessions/{id}", { params: { path: { id } } });
  const isDeleted = hasStatus(query.error, 404);
  if (query.data && !isDeleted) return <Thread session={query.data} />;
  return (
    <Page narrow title="Session" back={{ to: "/sessions", label: "Sessions" }}>
      {isDeleted ? (
        <Notice>This session has been deleted, or is not yours to see.</Notice>
      ) : (
        <Loaded query={query}>{() => null}</Loaded>
      )}
    </Page>
  );
}

/** Keeps the end in view as it grows, unless the reader has scrolled up or is opening something. A new run brings it back. */
function useFollowing(runId: string | undefined) {
  const content = useRef<HTMLDivElement>(null);
  useEffect(() => {
    if (!runId) return;
    const page = document.documentElement;
    let isFollowing = true;
    let lastTop = 0;
    const observer = new ResizeObserver(() => isFollowing && window.scrollTo(0, page.scrollHeight));
    const stop = new AbortController();
    const onScroll = () => {
      const isAtEnd = page.scrollHeight - page.scrollTop - page.clientHeight < 40;
      isFollowing = isAtEnd || (isFollowing && page.scrollTop >= lastTop);
      lastTop = page.scrollTop;
    };
    const onClick = ({ target }: Event) => {
      if (!(target as Element).closest("summary, [aria-expanded]")) return;
      isFollowing = false;
      setTimeout(onScroll, 100);
    };
    window.addEventListener("scroll", onScroll, { signal: stop.signal });
    content.current?.addEventListener("click", onClick, { signal: stop.signal });
    if (content.current) observer.observe(content.current);
    return () => {
      stop.abort();
      observer.disconnect();
    };
  }, [runId]);
  return content;
}

function Thread({ session }: { session: Session }) {
  const conversation = useConversation(session.id);
  const { active } = conversation;
  const draft = useDraft(active);
  const enabled = Boolean(session.context?.compactions);
  const compactions = useRows("/v1/sessions/{id}/compactions", { path: { id: session.id } }, 50, { enabled });
  const content = useFollowing(conversation.latest?.id);
  const { me } = useViewer();
  return (
    <div ref={content} className="flex min-h-[calc(100dvh-3rem)] flex-col md:min-h-dvh">
      <Header session={session} conversation={conversation} />
      <div className="mx-auto grid w-full max-w-3xl flex-1 grid-cols-1 content-start gap-3 px-4 py-6">
        <Transcript conversation={conversation} draft={draft} compactions={compactions} />
        <Waiting waits={active?.waiting_on ?? []} user={session.user} />
      </div>
      <div className="sticky bottom-0 z-10 mx-auto grid w-full max-w-3xl grid-cols-1 gap-2 bg-surface px-4 pb-4 shadow-[0_-8px_8px_var(--color-surface)]">
        {session.user === me.user && !session.parent_run_id ? (
          <Reply sessionId={session.id} conversation={conversation} />
        ) : (
          <Notice action={active && <StopButton id={active.id} />}>
            This session belongs to {session.parent_run_id ? "a sub-agent" : <Person user={session.user} />}, so you
            cannot write in it.
          </Notice>
        )}
      </div>
    </div>
  );
}

function Header({ session, conversation }: { session: Session; conversation: Conversation }) {
  const { id, context, parent_run_id } = session;
  const { latest, active, runs } = conversation;
  const title = titleOf(session);
  const navigate = useNavigate();
  const actions = useSessionActions(() => navigate({ to: "/sessions", replace: true, ignoreBlocker: true }));
  const params = { path: { id } };
  const [showsFiles, setShowsFiles] = useState(false);
  const shorten = api.useMutation("post", "/v1/sessions/{id}/compact", { onSuccess: () => refresh("/v1/runs") });
  const mayAct = useViewer().mayActFor(session.user);
  useTitle(title);

  return (
    <header className="top-0 z-20 flex flex-wrap items-center gap-x-4 border-b bg-surface px-2 py-2 md:sticky md:px-4">
      <div className="flex min-w-0 flex-1 basis-72 items-center gap-2">
        <Link
          to={parent_run_id ? `/runs/${parent_run_id}` : "/sessions"}
          aria-label={parent_run_id ? "The parent's session" : "All sessions"}
          className={buttonClass({ variant: "ghost" }, false)}
        >
          <ChevronLeft aria-hidden className="size-4" />
        </Link>
        <h1 className="truncate font-semibold">{title}</h1>
        {latest && <Status status={latest.status} />}
      </div>
      <div className="flex items-center gap-4 pl-3 text-muted text-xs tabular-nums max-sm:w-full">
        {context && (
          <div
            title={`${count(context.tokens)} of ${count(context.window)} tokens`}
            className="flex items-center gap-2"
          >
            Context {compact(context.tokens)} / {compact(context.window)}
            <Progress label="Context used" share={context.tokens / context.window} className="w-12" />
          </div>
        )}
        {latest && <span title="What this session has cost">{costOf(runs.map(({ usage }) => usage))}</span>}
        <div className="ml-auto flex">
          <IconButton label="Files" icon={FolderOpen} onClick={() => setShowsFiles(true)} />
          {context && !active && mayAct && (
            <IconButton
              label="Compact the context"
              icon={FoldVertical}
              busy={shorten.isPending}
              onClick={() => shorten.mutate({ params, body: {} })}
            />
          )}
          {actions.menu(session)}
        </div>
      </div>
      {actions.dialog}
      {showsFiles && <FilesDialog sessionId={id} mayUpload={mayAct} onClose={() => setShowsFiles(false)} />}
    </header>
  );
}

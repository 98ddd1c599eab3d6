/** Everything that the user could connect: the listed servers, and then the directory. */

import { Link } from "@tanstack/react-router";
import { ArrowUpRight, Plus, SearchX } from "lucide-react";
import { type ReactNode, useState } from "react";
import { useChange } from "@/api/change";
import { api, inline, type Schemas } from "@/api/client";
import { useRows } from "@/api/paged";
import { useViewer } from "@/api/viewer";
import { count } from "@/lib/format";
import { hasWordsOf } from "@/lib/search";
import { Status } from "@/ui/badge";
import { Button, buttonClass } from "@/ui/button";
import { Section } from "@/ui/page";
import { Empty, Failed, Loading } from "@/ui/states";
import { useDialogs } from "../settings/dialogs";
import { ServerDialog } from "../settings/server-dialog";
import { AddDialog, type Choice, targetOf, useConnect, useListedChoices } from "./add";
import { takesCredentials } from "./credentials";
import { slug } from "./names";
import { type DirectoryEntry, SetUpDialog } from "./set-up";
import type { Connection } from "./types";

type Open = ReturnType<typeof useDialogs>["open"];

const PAGE = 60;
const MAX_CONNECTIONS = 1000;
const SIGN_IN: Record<string, string> = {
  oauth: "OAuth",
  bearer: "API key",
  headers: "API key",
  basic: "Password",
  none: "No sign-in",
};

/** What two masked URLs of one server have in common. */
const place = (url: string | null | undefined) => url?.split("?")[0]?.replace(/\/$/, "");
const kindOf = (isRest: boolean, auth: string) =>
  [isRest ? "REST API" : "MCP", SIGN_IN[auth]].filter(Boolean).join(" · ");

export function Gallery({ query }: { query: string }) {
  const { me, info, isAdmin, isTeamAdmin } = useViewer();
  const dialogs = useDialogs();
  const { servers, choices } = useListedChoices();
  const directory = api.useQuery("get", "/v1/directory", {}, { staleTime: Number.POSITIVE_INFINITY });
  const mine = useRows("/v1/connections", { query: { user: me.user, shared: false } }, MAX_CONNECTIONS) ?? [];
  if (servers.isPending || directory.isPending) return <Loading />;

  const hasWords = hasWordsOf(query);
  const isConfined = info.listed_servers_only;
  const mayList = isAdmin || (isTeamAdmin && !isConfined);
  const entries = directory.data?.data ?? [];
  const entryAt = new Map(entries.map((entry) => [place(entry.masked_url), entry]));
  const listedPlaces = new Set(choices.map((choice) => place(choice.server?.url ?? choice.url)));
  const listed = choices.filter(({ title, about, name }) => hasWords(title, about, name));
  // Those who can use none of the directory see it only when they look for something.
  const unlisted = entries
    .filter((entry) => !listedPlaces.has(place(entry.masked_url)) && (!isConfined || isAdmin || query.trim()))
    .filter(({ name, title, description }) => hasWords(name, title, description))
    .toSorted((one, other) => Number(hasWords(other.title)) - Number(hasWords(one.title)));
  const shown = { mine, open: dialogs.open };
  const own = query.trim() ? mine.filter(({ name, url, server }) => hasWords(name, url ?? server)) : [];
  const whomToAsk = me.team && !isConfined ? "an admin of your team" : `the operator of ${info.app_name}`;

  function entryCard(entry: DirectoryEntry) {
    const { name, title, description: about, url, auth } = entry;
    const card = { title, about, entry, kind: kindOf(Boolean(entry.openapi), auth) };
    if (!entry.needs_listing && !isConfined) {
      const method = auth === "bearer" || auth === "basic" ? auth : undefined;
      const choice = { title, about, name: slug(name), url, method, note: entry.note } as const;
      return <ConnectCard key={name} {...card} {...shown} choice={choice} />;
    }
    const setUp = () => dialogs.open((onClose) => <SetUpDialog entry={entry} onClose={onClose} />);
    return (
      <Card key={name} {...card}>
        {mayList ? (
          <Button size="sm" aria-label={`Set up ${title}`} onClick={setUp}>
            Set up
          </Button>
        ) : (
          <p className="text-muted text-xs">Ask {whomToAsk} to set it up.</p>
        )}
      </Card>
    );
  }

  const add = (isAdmin || isTeamAdmin) && (
    <Button icon={Plus} onClick={() => dialogs.open((onClose) => <ServerDialog onClose={onClose} />)}>
      Add a server
    </Button>
  );
  return (
    <>
      <Failed error={servers.error} retry={servers.refetch} />
      <Failed error={directory.error} retry={directory.refetch} />
      {own.length > 0 && (
        <Section title="Your connections">
          <Cards items={own}>
            {(each) => (
              <Card key={each.id} title={each.name} about={each.url ?? each.server}>
                <OpenConnection connection={each} title={each.name} />
              </Card>
            )}
          </Cards>
        </Section>
      )}
      {listed.length > 0 && (
        <Section title="Listed servers" description="Set up for you by your admins." actions={add}>
          <Cards items={listed}>
            {(choice) => {
              const { server, title, about } = choice;
              const entry = entryAt.get(place(server?.url));
              const kind = server && kindOf(server.transport === "rest", server.auth === "none" ? "" : server.auth);
              const card = { title, about, entry, kind, choice: { ...choice, note: entry?.note } };
              return <ConnectCard key={server?.name ?? ""} {...card} {...shown} />;
            }}
          </Cards>
        </Section>
      )}
      {unlisted.length > 0 && (
        <Section
          title="Directory"
          description="Well-known servers, as their vendors describe them. None was tested against its vendor."
          actions={listed.length === 0 && add}
        >
          <Cards items={unlisted}>{entryCard}</Cards>
        </Section>
      )}
      {own.length + listed.length + unlisted.length === 0 && (
        <Empty icon={SearchX} title={query.trim() ? "No server matches" : "No servers are listed"} action={add}>
          {!isConfined && "Any MCP server can be connected by its URL, with “Connect a server”. "}
          {mayList
            ? "Add one to the list by its URL or its OpenAPI document."
            : `Ask ${whomToAsk} to list what you need.`}
        </Empty>
      )}
      {dialogs.shown}
    </>
  );
}

function Cards<Item>({ items, children }: { items: Item[]; children: (item: Item) => ReactNode }) {
  const [limit, setLimit] = useState(PAGE);
  return (
    <>
      <ul className="grid grid-cols-[repeat(auto-fill,minmax(16rem,1fr))] gap-3">
        {items.slice(0, limit).map((item) => children(item))}
      </ul>
      {items.length > limit && (
        <Button className="justify-self-center" onClick={() => setLimit(limit + PAGE)}>
          Show more ({count(items.length - limit)} left)
        </Button>
      )}
    </>
  );
}

type CardProps = { title: string; about: string; kind?: string; entry?: Schemas["DirectoryEntry"] };

/** An initial stands in for a logo, which would tell another site who is looking. */
function Card({ title, about, kind, entry, children }: CardProps & { children: ReactNode }) {
  return (
    <li aria-label={title} className="card flex min-w-0 flex-col gap-2.5 p-3.5">
      <div className="flex items-center gap-2.5">
        <span
          aria-hidden
          className="grid size-9 shrink-0 place-items-center rounded-lg bg-accent-soft font-semibold text-accent"
        >
          {[...title][0]?.toUpperCase()}
        </span>
        <div className="min-w-0">
          <h3 className="truncate font-medium">{title}</h3>
          <p className="text-muted text-xs">{kind}</p>
        </div>
      </div>
      <div className="wrap-anywhere flex-1 text-[13px] text-muted">
        <p className="line-clamp-3">{about}</p>
        {entry?.note && <p className="mt-1.5 text-xs">{entry.note}</p>}
      </div>
      <div className="flex min-h-7 items-center justify-between gap-3">
        {children}
        {entry && (
          <a
            href={entry.docs_url}
            target="_blank"
            rel="noreferrer"
            aria-label={`Docs of ${title}`}
            className="flex h-7 shrink-0 items-center gap-0.5 text-muted text-xs hover:text-ink"
          >
            Docs
            <ArrowUpRight aria-hidden className="size-3" />
          </a>
        )}
      </div>
    </li>
  );
}

function OpenConnection({ connection, title }: { connection: Connection; title: string }) {
  return (
    <span className="flex items-center gap-2">
      <Link to={`/connections/${connection.id}`} aria-label={`Open ${title}`} className={buttonClass({ size: "sm" })}>
        Open
      </Link>
      <Status status={connection.status} />
    </span>
  );
}

function ConnectCard({ choice, mine, open, ...card }: CardProps & { choice: Choice; mine: Connection[]; open: Open }) {
  const { server } = choice;
  const connection = mine.find(
    (each) =>
      each.status !== "blocked" &&
      (server ? each.server === server.name : place(each.url) === place(card.entry?.masked_url ?? choice.url)),
  );
  const taken = new Set(mine.map(({ name }) => name));
  let name = choice.name;
  for (let number = 2; taken.has(name); number++) name = `${choice.name}-${number}`;

  const ask = (error?: Error) =>
    open((onClose) => <AddDialog only={{ ...choice, name }} firstError={error} onClose={onClose} />);
  const connect = useConnect();
  const atOnce = useChange({ mutationFn: () => connect({ name, ...targetOf(choice) }), onError: ask, ...inline });
  const needsInput = server ? takesCredentials(server) || server.variables.length > 0 : Boolean(choice.method);
  return (
    <Card {...card}>
      {connection ? (
        <OpenConnection connection={connection} title={card.title} />
      ) : (
        <Button
          size="sm"
          aria-label={`Connect ${card.title}`}
          busy={atOnce.isPending}
          onClick={() => (needsInput ? ask() : atOnce.mutate())}
        >
          Connect
        </Button>
      )}
    </Card>
  );
}

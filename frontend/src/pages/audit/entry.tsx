import { Link } from "@tanstack/react-router";
import { api, inline } from "@/api/client";
import { useViewer } from "@/api/viewer";
import { dateTime } from "@/lib/format";
import { isObject, parseJson } from "@/lib/json";
import { Button } from "@/ui/button";
import { Json } from "@/ui/code";
import { Dialog } from "@/ui/dialog";
import { Field, Select, Textarea } from "@/ui/field";
import { ErrorNotice, Notice } from "@/ui/notice";
import { Facts } from "@/ui/page";
import { Loaded } from "@/ui/states";
import { Person } from "@/work/person";
import type { Closable } from "../settings/dialogs";
import { useForm } from "../settings/form";
import { Actor } from "./actor";
import { changesOf, factsOf } from "./describe";

const hex = (text: string) => <code className="break-all text-muted">{text}</code>;

export function EntryDialog({ id, onClose }: { id: string } & Closable) {
  const { isAuditor } = useViewer();
  const query = api.useQuery("get", "/v1/ledger/{id}", { params: { path: { id } } });
  const linked = (section: string, id: string | null) =>
    id &&
    (isAuditor ? (
      id
    ) : (
      <Link to={`/${section}/${id}`} className="link">
        {id}
      </Link>
    ));
  return (
    <Dialog wide title={query.data?.kind ?? "Ledger entry"} onClose={onClose}>
      <Loaded query={query}>
        {(entry) => (
          <>
            <Facts
              facts={{
                When: dateTime(entry.time),
                For: entry.user && <Person withId user={entry.user} />,
                Team: entry.team,
                By: (
                  <>
                    <Actor entry={entry} /> {entry.actor_class !== "system" && hex(entry.actor)}
                  </>
                ),
                Changed: changesOf(entry),
                Tool: entry.tool,
                Call: typeof factsOf(entry).call_id === "string" && (
                  <Link to={`/calls/${factsOf(entry).call_id}`} className="link">
                    Follow it from request to outcome
                  </Link>
                ),
                Run: linked("runs", entry.run_id),
                Session: linked("sessions", entry.session_id),
                Chain: (
                  <>
                    Step {entry.step} of {hex(entry.chain)}
                  </>
                ),
                Hash: hex(entry.hash),
                Follows: hex(entry.prev_hash),
                "Signed by": hex(entry.key_id),
              }}
            />
            <Json value={entry.payload} className="break-all" />
            {entry.salt && isObject(entry.payload.digests) && (
              <ContentCheck id={id} names={Object.keys(entry.payload.digests)} />
            )}
          </>
        )}
      </Loaded>
    </Dialog>
  );
}

function valueIn(text: string): unknown {
  try {
    return parseJson(text);
  } catch {
    return text;
  }
}

function ContentCheck({ id, names }: { id: string; names: string[] }) {
  const { values, text } = useForm({ name: names[0] ?? "", content: "" });
  const check = api.useMutation("post", "/v1/ledger/{id}/check", inline);
  if (names.length === 0) return null;
  return (
    <details>
      <summary className="w-fit font-medium text-[13px]">Check content against a digest</summary>
      <form
        className="mt-3 grid grid-cols-1 gap-3"
        onChange={() => check.reset()}
        onSubmit={(event) => {
          event.preventDefault();
          check.mutate({ params: { path: { id } }, body: { content: { [values.name]: valueIn(values.content) } } });
        }}
      >
        <Field label="Digest">
          <Select {...text("name")}>
            {names.map((name) => (
              <option key={name}>{name}</option>
            ))}
          </Select>
        </Field>
        <Field label="Content" hint="JSON, or plain text.">
          <Textarea className="font-mono" {...text("content")} />
        </Field>
        <ErrorNotice error={check.error} />
        {check.data &&
          (check.data.matches[values.name] ? (
            <Notice tone="good">This is the content that was recorded.</Notice>
          ) : (
            <Notice tone="bad">This is not the content that was recorded.</Notice>
          ))}
        <Button type="submit" className="justify-self-end" busy={check.isPending}>
          Check
        </Button>
      </form>
    </details>
  );
}

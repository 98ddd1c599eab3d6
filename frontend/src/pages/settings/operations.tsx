/** What an OpenAPI document yields, and choosing among its operations. */

import { useQuery } from "@tanstack/react-query";
import { useContext, useMemo, useState } from "react";
import { body, client, type Schemas } from "@/api/client";
import { count, plural } from "@/lib/format";
import { hasWordsOf } from "@/lib/search";
import { Badge } from "@/ui/badge";
import { Button } from "@/ui/button";
import { EnclosingForm } from "@/ui/dialog";
import { Field, SearchInput, Select, Textarea } from "@/ui/field";
import { Prose } from "@/ui/notice";
import { Loaded } from "@/ui/states";
import { Segments } from "@/ui/tabs";
import { chosenBy, type Operation, type Patterns, patternsFor } from "./operation-patterns";

type Preview = Schemas["ApiPreview"];
/** `key` stands for the request, which may hold megabytes. */
export type DocumentSource = { key: string; request: Schemas["ServerPreview"]; team?: string };
type Choice = { patterns: Patterns; onChange: (patterns: Patterns) => void };

const PAGE = 100;
const KINDS = [
  { value: "all", label: "All" },
  { value: "reads", label: "Reads" },
  { value: "writes", label: "Writes" },
  { value: "chosen", label: "Chosen" },
] as const;
const SUMMARY = "w-fit font-medium text-[13px]";
const SCROLLING = "max-h-80 divide-y overflow-y-auto rounded-lg border text-[13px]";

export function usePreview(source: DocumentSource | null) {
  return useQuery({
    queryKey: ["preview", source?.key],
    queryFn: ({ signal }) => {
      const params = { query: { team: source?.team } };
      return body(client.POST("/v1/servers/preview", { signal, params, body: source?.request ?? {} }));
    },
    enabled: source !== null,
    staleTime: Number.POSITIVE_INFINITY,
    gcTime: 0,
    retry: false,
  });
}

export function Operations({ preview, ...choice }: { preview: ReturnType<typeof usePreview> } & Choice) {
  const { patterns, onChange } = choice;
  return (
    <section aria-label="Operations" className="grid grid-cols-1 gap-3">
      {preview.isEnabled && <Loaded query={preview}>{(api) => <OperationList api={api} {...choice} />}</Loaded>}
      {preview.data && preview.data.set_aside.length > 0 && <SetAside operations={preview.data.set_aside} />}
      <details>
        <summary className={SUMMARY}>Choose by pattern{patterns && ` (${count(patterns.length)})`}</summary>
        <Field
          className="mt-3"
          label="Patterns"
          hint="Names and tags, one on each line. * matches any text. With none, every operation is offered."
        >
          <Textarea
            className="max-h-40 font-mono"
            spellCheck={false}
            value={patterns?.join("\n") ?? ""}
            onChange={({ target }) => onChange(target.value ? target.value.split("\n") : null)}
          />
        </Field>
      </details>
    </section>
  );
}

function OperationList({ api, patterns, onChange }: { api: Preview } & Choice) {
  const all = api.operations;
  const form = useContext(EnclosingForm);
  const [filter, setFilter] = useState({ query: "", tag: "", kind: "all", limit: PAGE });
  const narrow = (change: Partial<typeof filter>) => setFilter({ ...filter, limit: PAGE, ...change });
  const chosen = useMemo(() => new Set(chosenBy(patterns?.map((each) => each.trim()) ?? null, all)), [patterns, all]);
  const hasWords = hasWordsOf(filter.query);
  const isOfKind = (each: Operation) =>
    ({ all: true, reads: each.read_only, writes: !each.read_only, chosen: chosen.has(each) })[filter.kind];
  const found = all.filter(
    (each) =>
      isOfKind(each) &&
      (!filter.tag || each.tags.includes(filter.tag)) &&
      hasWords(each.name, each.method, each.path, each.summary, ...each.tags),
  );
  const which = found.length === all.length ? "all" : `these ${count(found.length)}`;
  const tags = Object.entries(api.tags).toSorted(([one], [other]) => one.localeCompare(other));

  function choose(operations: Operation[], isChosen: boolean) {
    const next = new Set(chosen);
    for (const each of operations) isChosen ? next.add(each) : next.delete(each);
    onChange(patternsFor(next, all, patterns));
    form?.onEdit();
  }

  return (
    <>
      <p className="flex flex-wrap justify-between gap-x-4 text-[13px]">
        <span className="min-w-0 font-medium">
          {api.title} <span className="font-normal text-muted">{api.version && `version ${api.version}`}</span>
        </span>
        <span role="status">
          {count(chosen.size)} of {plural(all.length, "operation")} chosen
        </span>
      </p>
      {/* Filtering is no edit of the form. */}
      <div className="flex flex-wrap items-center gap-2" onChange={(event) => event.stopPropagation()}>
        <SearchInput
          label="Search operations"
          className="grow basis-48"
          value={filter.query}
          onChange={({ target }) => narrow({ query: target.value })}
          onKeyDown={(event) => event.key === "Enter" && event.preventDefault()}
        />
        {tags.length > 0 && (
          <Select
            aria-label="Tag"
            className="w-44 max-sm:w-full"
            value={filter.tag}
            onChange={({ target }) => narrow({ tag: target.value })}
          >
            <option value="">Any tag</option>
            {tags.map(([tag, size]) => (
              <option key={tag} value={tag}>
                {tag} ({count(size)})
              </option>
            ))}
          </Select>
        )}
        <Segments label="Show" value={filter.kind} options={KINDS} onChange={(kind) => narrow({ kind })} />
      </div>
      {found.length === 0 ? (
        <p className="rounded-lg border p-6 text-center text-muted">No operation matches.</p>
      ) : (
        <>
          <div className="flex flex-wrap gap-2">
            <Button size="sm" onClick={() => choose(found, true)}>
              Choose {which}
            </Button>
            <Button size="sm" onClick={() => choose(found, false)}>
              Leave out {which}
            </Button>
          </div>
          <ul aria-label="Offered operations" className={SCROLLING}>
            {found.slice(0, filter.limit).map((each) => (
              <li key={each.name}>
                <label className="flex items-start gap-2.5 px-3 py-2 hover:bg-canvas">
                  <input
                    type="checkbox"
                    aria-label={each.name}
                    className="mt-0.5 size-4 shrink-0 accent-solid"
                    checked={chosen.has(each)}
                    onChange={({ target }) => choose([each], target.checked)}
                  />
                  <OperationName {...each} about={each.summary} />
                  {!each.read_only && <Badge tone="warn">Write</Badge>}
                </label>
              </li>
            ))}
            {found.length > filter.limit && (
              <li className="p-2 text-center">
                <Button size="sm" onClick={() => narrow({ limit: filter.limit + PAGE })}>
                  Show more ({count(found.length - filter.limit)} left)
                </Button>
              </li>
            )}
          </ul>
        </>
      )}
      <p className="text-muted text-xs">
        {patterns ? "A tag that is chosen whole includes" : "With all of them chosen, users also get"} what the vendor
        adds later.
      </p>
    </>
  );
}

function OperationName({ name, method, path, about }: { name: string; method: string; path: string; about: string }) {
  return (
    <span className="wrap-anywhere block min-w-0 flex-1">
      <span className="block font-medium">{name}</span>
      <span className="block font-mono text-muted text-xs">
        {method} {path}
      </span>
      <span className="block text-muted text-xs">
        <Prose text={about} />
      </span>
    </span>
  );
}

function SetAside({ operations }: { operations: Preview["set_aside"] }) {
  return (
    <details>
      <summary className={SUMMARY}>{plural(operations.length, "operation")} set aside</summary>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: a keyboard must be able to scroll it */}
      <ul aria-label="Set aside" tabIndex={0} className={`mt-3 ${SCROLLING}`}>
        {operations.map((each, at) => (
          <li key={at} className="px-3 py-2">
            <OperationName {...each} about={each.reason} />
          </li>
        ))}
      </ul>
    </details>
  );
}

import { clsx } from "clsx";
import { useMemo } from "react";
import { plural, words } from "@/lib/format";
import { unmask } from "@/lib/json";
import type { Agent } from "./access";
import { definitionOf } from "./definition";
import { differences, type Line } from "./differences";

const LOOKS = {
  same: { Tag: "span", sign: "", row: "text-muted", word: "" },
  added: { Tag: "ins", sign: "+", row: "bg-good-soft", word: "font-semibold text-good underline" },
  removed: { Tag: "del", sign: "−", row: "bg-bad-soft", word: "font-semibold text-bad line-through" },
} as const;

/** What going from one version to another would change. */
export function Changes({ from, to }: { from: Agent; to: Agent }) {
  const found = useMemo(() => differences(definitionOf(from), definitionOf(to)), [from, to]);
  if (!found.length) return <p className="text-muted">It is the same as version {from.version}.</p>;
  return found.map(({ field, lines }) => (
    <section key={field} aria-label={`Changes to ${words(field)}`} className="overflow-clip rounded-md border text-xs">
      <h3 className="border-b bg-canvas px-3 py-1.5 font-medium">{words(field)}</h3>
      <div className="font-mono leading-5">
        {lines.map((line, at) => (
          <Row key={at} line={line} />
        ))}
      </div>
    </section>
  ));
}

function Row({ line }: { line: Line }) {
  if (line.kind === "skipped")
    return <p className="bg-canvas px-3 font-sans text-muted">{plural(line.count, "unchanged line")}</p>;
  const { Tag, sign, row, word } = LOOKS[line.kind];
  return (
    <p className={clsx("flex min-h-5 gap-2 px-3", row)}>
      <span className="w-2 shrink-0 select-none">{sign}</span>
      <Tag className="wrap-anywhere min-w-0 whitespace-pre-wrap no-underline">
        {line.pieces.map(({ text, isChanged }, at) => (
          <span key={at} className={clsx(isChanged && word)}>
            {unmask(text)}
          </span>
        ))}
      </Tag>
    </p>
  );
}

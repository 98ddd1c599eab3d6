import { clsx } from "clsx";
import { CircleAlert, CircleCheck, Info, TriangleAlert } from "lucide-react";
import type { ReactNode } from "react";
import { explain } from "@/api/client";
import { otherEdit } from "@/api/retries";
import { words } from "@/lib/format";
import { TONES, type Tone } from "./badge";

const ICONS = { neutral: Info, accent: Info, good: CircleCheck, warn: TriangleAlert, bad: CircleAlert };

type Props = { tone?: Tone; title?: ReactNode; action?: ReactNode; children?: ReactNode };

export function Notice({ tone = "neutral", title, action, children }: Props) {
  const Icon = ICONS[tone];
  return (
    <div
      role={tone === "bad" ? "alert" : undefined}
      className={clsx("flex items-start gap-2.5 rounded-lg px-3 py-2.5 text-[13px]", TONES[tone])}
    >
      <Icon aria-hidden className="mt-0.5 size-4 shrink-0" />
      <div className="flex min-w-0 flex-1 flex-wrap gap-x-2.5 gap-y-3 text-ink">
        <div className="min-w-0 flex-1 basis-48 leading-5">
          {title && <p className="font-medium">{title}</p>}
          {children}
        </div>
        {action && <div className="-my-1 self-center">{action}</div>}
      </div>
    </div>
  );
}

/** The API's messages mark names with backticks. */
export function Prose({ text }: { text: string }) {
  return text.split("`").map((piece, at) => (at % 2 ? <code key={at}>{piece}</code> : piece));
}

/** Renders nothing while there is no error. */
export function ErrorNotice({ error, action }: { error: unknown; action?: ReactNode }) {
  if (!error) return null;
  return (
    <Notice tone="bad" action={action}>
      {explain(error)}
      {Object.entries(otherEdit(error) ?? {}).map(([name, value]) => (
        <div key={name} className="mt-2">
          <p className="font-medium">{words(name)} is now:</p>
          <p className="wrap-anywhere whitespace-pre-wrap">
            {typeof value === "string" ? value || "Empty" : value === null ? "Not set" : JSON.stringify(value)}
          </p>
        </div>
      ))}
    </Notice>
  );
}

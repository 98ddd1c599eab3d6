import { useSyncExternalStore } from "react";
import { sentenceFor } from "@/lib/errors";
import type { ServerEvent } from "./events";

/** The turn that the model is writing now. */
export type Draft = {
  runId: string | null;
  attemptId: string;
  text: string;
  thinking: string;
  tool?: string | null;
  /** Why the last attempt was thrown away. */
  retrying?: string;
  isComplete?: boolean;
};

export function advance(draft: Draft | null, event: ServerEvent): Draft | null {
  if (!("attempt_id" in event.data)) return draft;
  const blank = { runId: event.run_id, attemptId: event.data.attempt_id, text: "", thinking: "" };
  const current = draft?.attemptId === blank.attemptId ? draft : blank;
  switch (event.type) {
    case "text.snapshot":
      return { ...current, text: event.data.text, thinking: event.data.thinking };
    case "text.delta":
      return { ...current, text: current.text + event.data.text };
    case "thinking.delta":
      return { ...current, thinking: current.thinking + event.data.text };
    case "tool_call.delta":
      return { ...current, tool: event.data.tool_name ?? draft?.tool };
    case "retry":
      return { ...blank, retrying: sentenceFor(event.data.error) };
    case "message.completed":
      return current === draft ? { ...current, text: event.data.text, isComplete: true } : null;
    default:
      return draft;
  }
}

// A browser has too few connections to give each sub-agent a stream, so their text is kept from the user's own.
const drafts = new Map<string | null, Draft>();
const readers = new Set<() => void>();

export function keepDraft(event: ServerEvent): void {
  const draft = event.type === "run.finished" ? null : advance(drafts.get(event.run_id) ?? null, event);
  if (draft) drafts.set(event.run_id, draft);
  else drafts.delete(event.run_id);
  for (const notify of readers) notify();
}

export const forgetDrafts = () => drafts.clear();

function subscribe(notify: () => void) {
  readers.add(notify);
  return () => void readers.delete(notify);
}

/** The latest turn of one of the user's own runs. */
export const useKeptDraft = (runId: string) => useSyncExternalStore(subscribe, () => drafts.get(runId));

import { useState } from "react";
import { refresh } from "@/api/client";
import { type ServerEvent, useEvents } from "@/api/events";
import { refreshFor } from "@/api/live";
import type { Run } from "./conversation";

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

function advance(draft: Draft | null, event: ServerEvent): Draft | null {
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
      return { ...blank, retrying: event.data.error.detail };
    case "message.completed":
      return current === draft ? { ...current, text: event.data.text, isComplete: true } : null;
    default:
      return draft;
  }
}

export function useDraft(run: Run | undefined): Draft | null {
  const [draft, setDraft] = useState<Draft | null>(null);
  useEvents(run ? `/v1/runs/${run.id}/events` : null, {
    onEvent(event) {
      refreshFor(event);
      setDraft((before) => advance(before, event));
      if (event.type === "message.completed" && event.data.attempt_id === draft?.attemptId) {
        // The draft stays until the stored message can take its place, so that the text never blinks.
        const { attempt_id } = event.data;
        void refresh(`/v1/sessions/${event.session_id}/messages`).then(() =>
          setDraft((now) => (now?.attemptId === attempt_id ? null : now)),
        );
      }
    },
  });
  return draft?.runId === run?.id ? draft : null;
}

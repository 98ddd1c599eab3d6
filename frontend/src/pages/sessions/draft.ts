import { useState } from "react";
import { refresh } from "@/api/client";
import { advance, type Draft } from "@/api/drafts";
import { useEvents } from "@/api/events";
import { refreshFor } from "@/api/live";
import type { Run } from "./conversation";

export function useDraft(run: Run | undefined): Draft | null {
  const [draft, setDraft] = useState<Draft | null>(null);
  useEvents(run ? { runId: run.id } : null, {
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

import { refresh } from "./client";
import { forgetDrafts, keepDraft } from "./drafts";
import { type ServerEvent, useEvents } from "./events";

const WORK = ["/v1/runs", "/v1/sessions", "/v1/calls", "/v1/approvals"];
const stale = new Set<string>();
let isScheduled = false;

/** A burst of events costs one round of requests, and a round is never cut short by the next. */
export function refreshSoon(...prefixes: string[]): void {
  for (const prefix of prefixes) stale.add(prefix);
  if (isScheduled || stale.size === 0) return;
  isScheduled = true;
  setTimeout(async () => {
    const due = [...stale];
    stale.clear();
    await Promise.race([refresh(...due), new Promise((resume) => setTimeout(resume, 3000))]);
    isScheduled = false;
    refreshSoon();
  }, 60);
}

export function refreshFor({ type }: ServerEvent): void {
  if (/\.(delta|snapshot)$/.test(type)) return;
  if (type.startsWith("quota.")) refreshSoon("/v1/quotas");
  refreshSoon(...(type.startsWith("connection.") || type === "tool.changed" ? ["/v1/connections"] : WORK));
}

/** Keeps every page current with the user's own events. */
export function useLiveUpdates(isEnabled: boolean): void {
  useEvents(isEnabled ? {} : null, {
    onEvent(event) {
      keepDraft(event);
      refreshFor(event);
    },
    onOpen() {
      forgetDrafts();
      refreshSoon(...WORK);
    },
  });
}

import { useEffect, useEffectEvent, useSyncExternalStore } from "react";
import { deputize, hasStatus, mayBeShutOut, refresh, type Schemas } from "./client";

export type ServerEvent = Schemas["Event"];

type Listener = {
  onEvent: (event: ServerEvent) => void;
  /** Called at each connection, since things may have changed while there was none. */
  onOpen?: () => void;
};

/** Reads a stream until it ends, or is aborted or refused. The client gives up on some failures, and a page must not. */
async function follow(runId: string | undefined, listener: Listener, signal: AbortSignal): Promise<void> {
  let failures = 0;
  function onConnect() {
    failures = 0;
    listener.onOpen?.();
  }
  const stream = runId
    ? deputize.runs.stream(runId, { signal, onConnect })
    : deputize.events.stream({ signal, onConnect });
  while (!signal.aborted) {
    try {
      for await (const event of stream) listener.onEvent(event);
      return;
    } catch (error) {
      if (mayBeShutOut(error)) void refresh("/v1/me");
      if ([400, 401, 403, 404].some((status) => hasStatus(error, status))) return;
    }
    await new Promise((resume) => setTimeout(resume, Math.min(1000 * 2 ** failures++, 15_000)));
  }
}

function onVisibilityChange(notify: () => void) {
  document.addEventListener("visibilitychange", notify);
  return () => document.removeEventListener("visibilitychange", notify);
}

/**
 * Follows one run's events, or with no `runId` all of the user's, or with null none.
 * A hidden tab lets go of its stream, because a browser has only six HTTP/1.1 connections to a host.
 */
export function useEvents(source: { runId?: string } | null, listener: Listener): void {
  const [isEnabled, runId] = [source !== null, source?.runId];
  const isVisible = useSyncExternalStore(onVisibilityChange, () => !document.hidden);
  const onEvent = useEffectEvent(listener.onEvent);
  const onOpen = useEffectEvent(() => listener.onOpen?.());
  useEffect(() => {
    if (!isEnabled || !isVisible) return;
    const stop = new AbortController();
    void follow(runId, { onEvent: (event) => onEvent(event), onOpen: () => onOpen() }, stop.signal);
    return () => stop.abort();
  }, [isEnabled, runId, isVisible]);
}

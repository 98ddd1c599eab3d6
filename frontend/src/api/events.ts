import { createParser } from "eventsource-parser";
import { useEffect, useEffectEvent, useSyncExternalStore } from "react";
import { basePath } from "@/lib/location";
import { ApiError, type Schemas, send } from "./client";

export type ServerEvent = Schemas["Event"];

type Listener = {
  onEvent: (event: ServerEvent) => void;
  /** Called at each connection, since things may have changed while there was none. */
  onOpen?: () => void;
};

/** Reads a stream until it is aborted or refused, resuming after the last stored event whenever it drops. */
async function follow(path: string, listener: Listener, signal: AbortSignal): Promise<void> {
  let lastId: string | undefined;
  for (let failures = 0; !signal.aborted; failures++) {
    try {
      const headers: HeadersInit = lastId ? { "Last-Event-ID": lastId } : {};
      const response = await send(new Request(basePath + path, { headers, signal }));
      const reader = (response.body as ReadableStream<BufferSource>).pipeThrough(new TextDecoderStream()).getReader();
      const parser = createParser({
        onEvent({ id, data }) {
          lastId = id ?? lastId;
          listener.onEvent(JSON.parse(data));
        },
      });
      listener.onOpen?.();
      for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
        failures = 0;
        parser.feed(piece.value);
      }
    } catch (error) {
      if (error instanceof ApiError && [400, 401, 403, 404].includes(error.status)) return;
    }
    await new Promise((resume) => setTimeout(resume, Math.min(1000 * 2 ** failures, 15_000)));
  }
}

function onVisibilityChange(notify: () => void) {
  document.addEventListener("visibilitychange", notify);
  return () => document.removeEventListener("visibilitychange", notify);
}

/** A hidden tab lets go of its stream, because a browser has only six HTTP/1.1 connections to a host. */
export function useEvents(path: string | null, listener: Listener): void {
  const isVisible = useSyncExternalStore(onVisibilityChange, () => !document.hidden);
  const onEvent = useEffectEvent(listener.onEvent);
  const onOpen = useEffectEvent(() => listener.onOpen?.());
  useEffect(() => {
    if (!path || !isVisible) return;
    const stop = new AbortController();
    void follow(path, { onEvent: (event) => onEvent(event), onOpen: () => onOpen() }, stop.signal);
    return () => stop.abort();
  }, [path, isVisible]);
}

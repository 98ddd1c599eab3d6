/** When an approval leaves the page, the next takes its place under the pointer. Nobody has read that one yet. */

import { useLayoutEffect, useRef, useSyncExternalStore } from "react";

const HOLD_MS = 600;

let timer: ReturnType<typeof setTimeout> | undefined;
const readers = new Set<() => void>();

function setTimer(next: typeof timer): void {
  clearTimeout(timer);
  timer = next;
  for (const notify of readers) notify();
}

function subscribe(notify: () => void) {
  readers.add(notify);
  return () => void readers.delete(notify);
}

export const holdApprovals = () => setTimer(setTimeout(() => setTimer(undefined), HOLD_MS));

/** True while Approve must do nothing. */
export const useIsHeld = () => useSyncExternalStore(subscribe, () => timer !== undefined);

export function useHoldOnRemoval(rows: { id: string }[]): void {
  const before = useRef(rows);
  useLayoutEffect(() => {
    const ids = new Set(rows.map(({ id }) => id));
    if (before.current.some(({ id }) => !ids.has(id))) holdApprovals();
    before.current = rows;
  }, [rows]);
}

import { useEffect, useReducer } from "react";
import { dateTime, fromNow } from "@/lib/format";

/** "5 min. ago", kept current, with the exact time as its tooltip. */
export function Time({ at }: { at: string }) {
  const [, tick] = useReducer((ticks: number) => ticks + 1, 0);
  useEffect(() => {
    const timer = setInterval(tick, 30_000);
    return () => clearInterval(timer);
  }, []);
  return (
    <time dateTime={at} title={dateTime(at)} className="whitespace-nowrap">
      {fromNow(at, Date.now())}
    </time>
  );
}

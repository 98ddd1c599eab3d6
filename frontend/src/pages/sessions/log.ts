import { useQuery } from "@tanstack/react-query";
import { useRef } from "react";
import { queryClient } from "@/api/client";

const FIRST_PAGE = 100;
const CATCH_UP = 10;

type Page<Row> = { data: Row[]; next_cursor?: string | null };
type Source<Row> = {
  path: string;
  sessionId: string;
  fetch: (query: { limit: number; cursor?: string }) => Promise<Page<Row>>;
  /** Whether a row may still change. */
  isOpen?: (row: Row) => boolean;
  depth?: number;
};

/** A list, newest first, that grows at its head. A refresh fetches only what is new or may have changed. */
export function useLog<Row extends { id: string }>({
  path,
  sessionId,
  fetch,
  isOpen,
  depth = FIRST_PAGE,
}: Source<Row>) {
  const wanted = useRef(depth);
  const queryKey = ["log", path, sessionId];

  async function catchUp(known: Page<Row>): Promise<Page<Row>> {
    const settled = known.data.slice(known.data.findLastIndex((row) => isOpen?.(row)) + 1);
    const fresh: Row[] = [];
    for (let cursor: string | undefined; ; ) {
      const page = await fetch({ limit: fresh.length ? FIRST_PAGE : CATCH_UP, cursor });
      fresh.push(...page.data);
      if (!page.next_cursor) return { data: fresh };
      const ids = new Set(fresh.map(({ id }) => id));
      if (settled.some(({ id }) => ids.has(id)) || ids.has(known.data.at(-1)?.id ?? "")) {
        const older = settled.filter(({ id }) => !ids.has(id));
        return { data: [...fresh, ...older], next_cursor: older.length ? known.next_cursor : page.next_cursor };
      }
      cursor = page.next_cursor;
    }
  }

  const query = useQuery({
    queryKey,
    async queryFn() {
      const known = queryClient.getQueryData<Page<Row>>(queryKey);
      let log = known?.data.length ? await catchUp(known) : await fetch({ limit: FIRST_PAGE });
      while (log.next_cursor && log.data.length < wanted.current) {
        const page = await fetch({ limit: FIRST_PAGE, cursor: log.next_cursor });
        log = { data: [...log.data, ...page.data], next_cursor: page.next_cursor };
      }
      return log;
    },
    staleTime: 0,
  });
  return {
    query,
    rows: query.data?.data ?? [],
    hasEarlier: Boolean(query.data?.next_cursor),
    earlier() {
      wanted.current = (query.data?.data.length ?? 0) + FIRST_PAGE;
      void query.refetch();
    },
  };
}

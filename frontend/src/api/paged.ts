import { Pager, type paths } from "@deputize/client";
import { useInfiniteQuery, useQuery } from "@tanstack/react-query";
import { useEffect, useMemo } from "react";
import { body, client } from "./client";

type Page<Row> = { data: Row[]; next_cursor?: string | null };
type Lists<Row> = { get: { responses: { 200: { content: { "application/json": Page<Row> } } } } };
type ListPath = { [Path in keyof paths]: paths[Path] extends Lists<unknown> ? Path : never }[keyof paths];
type RowOf<Path extends ListPath> = paths[Path] extends Lists<infer Row> ? Row : never;
type Params<Path extends ListPath> = Omit<paths[Path]["get"]["parameters"], "header" | "cookie">;

const FIRST_PAGE = 100;
// A refresh fetches every page again, one after another, so a long list must have few of them.
const LATER_PAGE = 1000;

export type Paged<Row> = {
  rows: Row[];
  isPending: boolean;
  error: unknown;
  hasMore: boolean;
  isFetching: boolean;
  more: () => void;
  retry: () => void;
};

type Options = { enabled?: boolean; refetchInterval?: number | false };

function fetchPage<Path extends ListPath>(path: Path, params: { query?: object }, query: object, signal: AbortSignal) {
  const get = client.GET as (path: string, init: object) => Promise<{ data?: Page<RowOf<Path>> }>;
  return body(get(path, { signal, params: { ...params, query } }));
}

/** A list's first `limit` rows. A page of large rows ends early, so they may come in several. */
export function useRows<Path extends ListPath>(
  path: Path,
  params: Params<Path>,
  limit: number,
  options: Options = {},
): RowOf<Path>[] | undefined {
  return useQuery({
    queryKey: ["rows", path, params, limit],
    async queryFn({ signal }) {
      const given: { query?: object } = params;
      const rows: RowOf<Path>[] = [];
      const pager = new Pager((cursor) =>
        fetchPage(path, given, { ...given.query, limit: limit - rows.length, cursor }, signal),
      );
      for await (const row of pager) if (rows.push(row) === limit) break;
      return rows;
    },
    ...options,
  }).data;
}

/** Follows a list's cursor, a page at a time. */
export function usePaged<Path extends ListPath>(
  path: Path,
  params?: Params<Path>,
  options: Options = {},
): Paged<RowOf<Path>> {
  const query = useInfiniteQuery({
    queryKey: ["paged", path, params],
    initialPageParam: undefined as string | undefined,
    queryFn: ({ pageParam: cursor, signal }) => {
      const given: { query?: object } = params ?? {};
      return fetchPage(path, given, { limit: cursor ? LATER_PAGE : FIRST_PAGE, ...given.query, cursor }, signal);
    },
    getNextPageParam: (page) => page.next_cursor ?? undefined,
    ...options,
  });
  const rows = useMemo(() => query.data?.pages.flatMap((page) => page.data) ?? [], [query.data]);
  return {
    rows,
    isPending: query.isPending,
    error: query.error,
    hasMore: query.hasNextPage,
    isFetching: query.isFetching,
    more: () => void query.fetchNextPage({ cancelRefetch: false }),
    retry: () => void query.refetch(),
  };
}

/** Fetches further pages until the list has this many rows, or has ended. */
export function useUpTo<Row>(count: number, list: Paged<Row>): Paged<Row> {
  useEffect(() => {
    if (list.rows.length < count && list.hasMore && !list.isFetching && !list.error) list.more();
  });
  return list;
}

/** Lets rows that come whole use the same lists. */
export function whole<Row>(
  rows: Row[] | undefined,
  query?: { isPending: boolean; error: unknown; refetch: () => unknown },
): Paged<Row> {
  return {
    rows: rows ?? [],
    isPending: query?.isPending ?? false,
    error: query?.error,
    hasMore: false,
    isFetching: false,
    more: () => {},
    retry: () => void query?.refetch(),
  };
}

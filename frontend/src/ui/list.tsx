import { useWindowVirtualizer } from "@tanstack/react-virtual";
import { clsx } from "clsx";
import {
  type ReactNode,
  useCallback,
  useEffect,
  useLayoutEffect,
  useMemo,
  useRef,
  useState,
  useSyncExternalStore,
} from "react";
import type { Paged } from "@/api/paged";
import { Failed, Loading } from "./states";

type Common<Row> = { list: Paged<Row>; label: string; empty: ReactNode; rowKey?: (row: Row) => string };

/** Only the rows near the window are in the page. Reaching the last of them fetches more. */
function useVisibleRows<Row, Holder extends HTMLElement>({ list, rowKey }: Common<Row>, rowHeight: number) {
  const holder = useRef<Holder>(null);
  const [top, setTop] = useState(0);
  useLayoutEffect(() => setTop(Math.round((holder.current?.getBoundingClientRect().top ?? 0) + window.scrollY)));
  const [keyOf] = useState(() => rowKey ?? ((row: Row) => (row as { id: string }).id));
  // A new function has every row's place worked out again, which must not happen at each frame of a scroll.
  const getItemKey = useCallback((index: number) => keyOf(list.rows[index] as Row) ?? index, [keyOf, list.rows]);
  const virtual = useWindowVirtualizer({
    count: list.rows.length,
    estimateSize: () => rowHeight,
    getItemKey,
    overscan: 12,
    scrollMargin: top,
    useFlushSync: false,
  });
  const items = virtual.getVirtualItems();
  const isNearEnd = (items.at(-1)?.index ?? -1) >= list.rows.length - 10;
  useEffect(() => {
    if (isNearEnd && list.hasMore && !list.isFetching && !list.error) list.more();
  });
  return {
    holder,
    measure: virtual.measureElement,
    rows: items.map(({ key, index }) => ({ key, index, row: list.rows[index] as Row })),
    above: (items[0]?.start ?? top) - top,
    below: virtual.getTotalSize() - ((items.at(-1)?.end ?? top) - top),
  };
}

function States<Row>({ list, empty, children }: Common<Row> & { children: ReactNode }) {
  if (list.isPending) return <Loading />;
  return (
    <div className="grid grid-cols-1 gap-2">
      {list.rows.length > 0 ? children : !list.error && !list.hasMore && empty}
      {list.error ? (
        <Failed error={list.error} retry={list.retry} />
      ) : (
        list.hasMore && list.isFetching && <Loading rows={1} />
      )}
    </div>
  );
}

type Draw<Row> = (row: Row, index: number) => ReactNode;

/** A scroll draws only the rows that are new. */
function Drawn<Row>({ draw, row, index }: { draw: Draw<Row>; row: Row; index: number }) {
  return useMemo(() => draw(row, index), [draw, row, index]);
}

type ListProps<Row> = Common<Row> & { rowHeight?: number; children: Draw<Row> };

/** Rows of any shape and height. It scrolls with the page, so it does not belong in a dialog. */
export function List<Row>({ rowHeight = 64, children, ...common }: ListProps<Row>) {
  const { holder, measure, rows, above, below } = useVisibleRows<Row, HTMLUListElement>(common, rowHeight);
  return (
    <States {...common}>
      <ul
        ref={holder}
        aria-label={common.label}
        className="card divide-y overflow-clip"
        style={{ paddingTop: above, paddingBottom: below }}
      >
        {rows.map(({ key, index, row }) => (
          <li key={key} ref={measure} data-index={index} className="relative">
            <Drawn draw={children} row={row} index={index} />
          </li>
        ))}
      </ul>
    </States>
  );
}

export type Column<Row> = {
  header: string;
  cell: (row: Row) => ReactNode;
  /** A class such as `w-32`. Columns without one share what is left. */
  width?: string;
  /** On a narrow screen it has no column, and is a line under the others. */
  optional?: boolean;
  /** Long text takes more lines instead of being cut, as in every column on a narrow screen. */
  wraps?: boolean;
  right?: boolean;
  /** The header is only for screen readers. */
  unlabelled?: boolean;
};

const look = <Row,>({ right, width }: Column<Row>, isFlex: boolean) =>
  clsx(
    "px-3 first:pl-4",
    isFlex ? !width && "min-w-0 flex-1" : "last:pr-4",
    width,
    right ? "text-right tabular-nums" : "text-left",
  );

/** Whether the window has room for so many columns. With less, the fixed ones would leave the first almost none. */
function useHasRoomFor(columns: number): boolean {
  const query = `(min-width: ${columns > 5 ? 78 : 64}rem)`;
  return useSyncExternalStore(onResize, () => matchMedia(query).matches);
}

function onResize(notify: () => void) {
  window.addEventListener("resize", notify);
  return () => window.removeEventListener("resize", notify);
}

/** The columns that do not fit, as labelled lines. */
function Folded<Row>({ columns, row }: { columns: Column<Row>[]; row: Row }) {
  return (
    <dl className="grid grid-cols-1 gap-x-6 gap-y-0.5 text-xs sm:flex sm:flex-wrap sm:items-baseline">
      {columns.map(({ header, unlabelled, cell }) => (
        <div key={header} className="flex items-baseline gap-2 has-[dd:empty]:hidden">
          <dt className={clsx("shrink-0 text-muted", unlabelled && "sr-only")}>{header}</dt>
          <dd className="wrap-anywhere min-w-0">{cell(row)}</dd>
        </div>
      ))}
    </dl>
  );
}

/** Give one link in a row the class `row-link`, and the whole row leads there. */
export function Table<Row>({ columns, ...common }: Common<Row> & { columns: (Column<Row> | false)[] }) {
  const { holder, measure, rows, above, below } = useVisibleRows<Row, HTMLTableSectionElement>(common, 45);
  const isWide = useHasRoomFor(columns.filter(Boolean).length);
  const [shown, folded] = useMemo(() => {
    const all = columns.filter((column) => column !== false);
    return [all.filter(({ optional }) => isWide || !optional), all.filter(({ optional }) => !isWide && optional)];
  }, [columns, isWide]);
  // With folded columns a row is a flex box, so that they get its whole width.
  const isFlex = folded.length > 0;
  const cells = useCallback(
    (row: Row) => (
      <>
        {shown.map((column) => (
          <td
            key={column.header}
            className={clsx(
              look(column, isFlex),
              "py-2",
              isWide && !column.wraps ? "truncate" : "wrap-anywhere overflow-hidden",
            )}
          >
            {column.cell(row)}
          </td>
        ))}
        {isFlex && (
          <td className="-mt-1 min-w-0 basis-full px-4 pb-2.5">
            <Folded columns={folded} row={row} />
          </td>
        )}
      </>
    ),
    [shown, folded, isWide, isFlex],
  );
  return (
    <States {...common}>
      <div className="card overflow-clip">
        <table aria-label={common.label} className="w-full table-fixed text-[13px]">
          <thead>
            <tr className={clsx("h-9 bg-canvas text-muted text-xs", isFlex && "flex items-center")}>
              {shown.map((column) => (
                <th key={column.header} className={clsx(look(column, isFlex), "font-medium")}>
                  <span className={clsx(column.unlabelled && "sr-only")}>{column.header}</span>
                </th>
              ))}
            </tr>
          </thead>
          <tbody ref={holder}>
            {above > 0 && <tr style={{ height: above }} />}
            {rows.map(({ key, index, row }) => (
              <tr
                key={key}
                ref={measure}
                data-index={index}
                className={clsx("relative border-t hover:bg-canvas", isFlex ? "flex flex-wrap items-center" : "h-11")}
              >
                <Drawn draw={cells} row={row} index={index} />
              </tr>
            ))}
            {below > 0 && <tr style={{ height: below }} />}
          </tbody>
        </table>
      </div>
    </States>
  );
}

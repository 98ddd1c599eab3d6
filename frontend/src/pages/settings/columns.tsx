import type { ReactNode } from "react";
import type { Column } from "@/ui/list";
import { Menu, type MenuItem } from "@/ui/menu";

export const NONE = <span className="text-muted">–</span>;

/** A row's last column: the menu of what can be done to it. */
export function menuColumn<Row>(name: (row: Row) => string, items: (row: Row) => (MenuItem | false)[]): Column<Row> {
  return {
    header: "Actions",
    unlabelled: true,
    right: true,
    width: "w-16 max-sm:w-18",
    cell: (row) => items(row).some(Boolean) && <Menu label={`Actions for ${name(row)}`} items={items(row)} />,
  };
}

/** A row's name, with a line about it underneath. */
export function Titled({ title, children }: { title: ReactNode; children?: ReactNode }) {
  return (
    <>
      <span className="font-medium text-sm">{title}</span>
      {children && <p className="text-muted text-xs max-lg:line-clamp-3 lg:truncate">{children}</p>}
    </>
  );
}

import { Inbox as InboxIcon } from "lucide-react";
import { useEffect, useMemo, useState } from "react";
import { useChange } from "@/api/change";
import type { Schemas } from "@/api/client";
import { usePaged, useRows } from "@/api/paged";
import { useViewer } from "@/api/viewer";
import { Button } from "@/ui/button";
import { Checkbox } from "@/ui/field";
import { List } from "@/ui/list";
import { Section } from "@/ui/page";
import { Empty } from "@/ui/states";
import { toast } from "@/ui/toast";
import { type Approval, DenyDialog, decideAll, needsSecondPerson } from "@/work/decision";
import { useHoldOnRemoval } from "@/work/shifting";
import { Waiting } from "@/work/waiting";
import { focusRow, InboxRow, shortcutOf } from "./row";

const POLLING = { refetchInterval: 10_000 };
const KEYS = { "J K": "move", X: "select", A: "approve", E: "edit", D: "deny" };

/** Newcomers go last, so that a row never slides under a pointer that is about to approve another. */
function useSteadyOrder(rows: Approval[]): Approval[] {
  const [places] = useState(() => new Map<string, number>());
  return useMemo(() => {
    for (const { id } of rows) if (!places.has(id)) places.set(id, places.size);
    return rows.toSorted((one, other) => (places.get(one.id) ?? 0) - (places.get(other.id) ?? 0));
  }, [rows, places]);
}

export function Inbox() {
  const list = usePaged("/v1/approvals", { query: { status: "pending" } }, POLLING);
  const rows = useSteadyOrder(list.rows);
  useHoldOnRemoval(rows);
  const [ticked, setTicked] = useState(new Set<string>());
  const selected = rows.filter(({ id }) => ticked.has(id));
  const toggle = (id: string) =>
    setTicked(new Set(ticked.has(id) ? [...ticked].filter((other) => other !== id) : [...ticked, id]));

  // Focus moves on only once the decided row has gone, since until then its dialog would pull it back.
  const [handover, setHandover] = useState<{ from: string; to: Approval | undefined } | null>(null);
  useEffect(() => {
    if (!handover || rows.some(({ id }) => id === handover.from)) return;
    focusRow(handover.to, { preventScroll: true });
    setHandover(null);
  }, [handover, rows]);

  useEffect(() => {
    function move(event: KeyboardEvent) {
      const step = { j: 1, k: -1 }[shortcutOf(event)];
      if (!step) return;
      const current = document.activeElement?.closest<HTMLElement>("[data-approval]")?.dataset.approval;
      const at = rows.findIndex(({ id }) => id === current);
      if (at >= 0) return focusRow(rows[at + step]);
      const drawn = [...document.querySelectorAll<HTMLElement>("[data-approval]")];
      drawn.find((row) => row.getBoundingClientRect().top >= 0)?.focus();
    }
    document.addEventListener("keydown", move);
    return () => document.removeEventListener("keydown", move);
  }, [rows]);

  return (
    <>
      <div className="grid grid-cols-1 gap-2">
        {rows.length > 0 && (
          <Toolbar
            selected={selected}
            total={rows.length}
            onSelectAll={(isAll) => setTicked(new Set(isAll ? rows.map(({ id }) => id) : []))}
          />
        )}
        <List
          list={{ ...list, rows }}
          label="Waiting for approval"
          rowHeight={220}
          empty={
            <Empty icon={InboxIcon} title="Nothing needs approval">
              When an agent wants to change something, it stops and asks here. Choose which tools ask under Connections.
            </Empty>
          }
        >
          {(approval, at) => (
            <InboxRow
              approval={approval}
              isSelected={ticked.has(approval.id)}
              onToggle={() => toggle(approval.id)}
              onDecided={() => setHandover({ from: approval.id, to: rows[at + 1] ?? rows[at - 1] })}
            />
          )}
        </List>
      </div>
      <OtherWaits />
    </>
  );
}

type ToolbarProps = { selected: Approval[]; total: number; onSelectAll: (isAll: boolean) => void };

function Toolbar({ selected, total, onSelectAll }: ToolbarProps) {
  const [denying, setDenying] = useState<Approval[] | null>(null);
  const { me } = useViewer();
  const approvable = selected.filter((approval) => !needsSecondPerson(approval, me.user));
  const approve = useChange({
    mutationFn: (approvals: Approval[]) => decideAll(approvals, "approve"),
    onSuccess: (_, approvals) => toast.done(`Approved ${approvals.length}`),
  });
  return (
    <div className="sticky top-12 z-10 flex h-11 items-center gap-2 bg-surface pl-[17px] text-[13px] md:top-0">
      <Checkbox
        label={selected.length ? `${selected.length} selected` : "Select all"}
        className="mr-auto gap-3"
        checked={selected.length === total}
        onChange={(event) => onSelectAll(event.target.checked)}
      />
      {selected.length > 0 ? (
        <>
          {approvable.length > 0 && (
            <Button variant="primary" busy={approve.isPending} onClick={() => approve.mutate(approvable)}>
              Approve {approvable.length}
            </Button>
          )}
          <Button onClick={() => setDenying(selected)}>Deny {selected.length}</Button>
        </>
      ) : (
        <p className="flex gap-3 text-muted text-xs max-md:hidden">
          {Object.entries(KEYS).map(([keys, action]) => (
            <span key={keys}>
              <kbd className="rounded border bg-subtle px-1 font-sans">{keys}</kbd> {action}
            </span>
          ))}
        </p>
      )}
      {denying && <DenyDialog approvals={denying} onClose={() => setDenying(null)} />}
    </div>
  );
}

function useOwnCalls(status: Schemas["CallPublic"]["status"]) {
  const { user } = useViewer().me;
  return useRows("/v1/calls", { query: { status, user } }, 50, POLLING) ?? [];
}

function OtherWaits() {
  const calls = [...useOwnCalls("awaiting_input"), ...useOwnCalls("awaiting_authorization")];
  const waits = calls.flatMap((call) => call.waiting_on).filter((wait) => !wait.by_host);
  if (waits.length === 0) return null;
  return (
    <Section title="Also waiting for you">
      <Waiting waits={waits} />
    </Section>
  );
}

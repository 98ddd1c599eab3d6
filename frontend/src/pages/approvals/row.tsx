import { Link } from "@tanstack/react-router";
import { clsx } from "clsx";
import { api } from "@/api/client";
import { useViewer } from "@/api/viewer";
import { Time } from "@/ui/time";
import { ApprovalFacts } from "@/work/approval-facts";
import { Arguments, ToolName } from "@/work/arguments";
import { type Approval, useDecision } from "@/work/decision";
import { WhyItAsks } from "@/work/origins";
import { Person } from "@/work/person";
import { RunRequest } from "./request";

/** The key that was pressed, unless it was typed into something, or held down. */
export function shortcutOf(event: KeyboardEvent): string {
  const isTyping = (event.target as Element).closest(
    "textarea, select, input:not([type=checkbox]), [role=dialog], [role=menu]",
  );
  return isTyping || event.repeat || event.metaKey || event.ctrlKey || event.altKey ? "" : event.key.toLowerCase();
}

export function focusRow(approval: Approval | undefined, options?: FocusOptions): void {
  document.querySelector<HTMLElement>(`[data-approval="${approval?.id}"]`)?.focus(options);
}

type Props = { approval: Approval; isSelected: boolean; onToggle: () => void; onDecided: () => void };

export function InboxRow({ approval, isSelected, onToggle, onDecided }: Props) {
  const { approve, edit, deny, controls } = useDecision(approval, onDecided);
  const shortcuts: Record<string, () => void> = { a: approve, e: edit, d: deny, x: onToggle };
  return (
    <article
      tabIndex={-1}
      data-approval={approval.id}
      aria-label={approval.tool}
      onKeyDown={(event) => {
        const action = shortcuts[shortcutOf(event.nativeEvent)];
        if (!action) return;
        event.preventDefault();
        action();
      }}
      className={clsx("flex gap-3 rounded-[7px] p-4 -outline-offset-2", isSelected && "bg-canvas")}
    >
      <input
        type="checkbox"
        aria-label={`Select ${approval.tool}`}
        checked={isSelected}
        onChange={onToggle}
        className="mt-0.5 size-4 shrink-0 accent-solid"
      />
      <div className="grid min-w-0 flex-1 grid-cols-1 items-start gap-x-6 gap-y-3 lg:grid-cols-[minmax(0,1fr)_auto]">
        <div>
          <Link to={`/approvals/details/${approval.id}`} className="hover:underline">
            <ToolName tool={approval.tool} />
          </Link>
          <p className="mt-0.5 text-muted text-xs">
            For <Person withId user={approval.user} /> · <Origin approval={approval} /> ·{" "}
            <Time at={approval.created_at} />
          </p>
        </div>
        <div className="grid grid-cols-1 gap-3 lg:order-last lg:col-span-2">
          <RunRequest request={approval.request} brief />
          <ApprovalFacts approval={approval} brief />
          <Arguments values={approval.arguments} />
          <WhyItAsks approval={approval} />
        </div>
        {controls}
      </div>
    </article>
  );
}

/** An approver may decide a teammate's call without being allowed to read their session. */
export function Origin({ approval }: { approval: Approval }) {
  const id = approval.session_id ?? "";
  const { me } = useViewer();
  const isOthers = me.role === "approver" && me.user !== approval.user;
  const options = { enabled: id !== "" && !isOthers, staleTime: 60_000 };
  const { data: session } = api.useQuery("get", "/v1/sessions/{id}", { params: { path: { id } } }, options);
  if (!session) return approval.run_id ? "An agent's run" : "A direct call";
  return (
    <Link to={`/sessions/${id}`} className="link">
      {session.title ?? "Untitled session"}
    </Link>
  );
}

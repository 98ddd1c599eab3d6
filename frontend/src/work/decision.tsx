import { useQuery } from "@tanstack/react-query";
import { Check, ChevronDown } from "lucide-react";
import { type ReactNode, useEffect, useState } from "react";
import { useChange } from "@/api/change";
import { body, client, refresh, type Schemas } from "@/api/client";
import { displayNameOf } from "@/api/names";
import { useViewer } from "@/api/viewer";
import { sentenceFor } from "@/lib/errors";
import { plural } from "@/lib/format";
import { unmask } from "@/lib/json";
import { isKeyId, personLabel } from "@/lib/names";
import { Button } from "@/ui/button";
import { FormDialog } from "@/ui/dialog";
import { Field, Textarea } from "@/ui/field";
import { Menu } from "@/ui/menu";
import { useSchemaForm } from "@/ui/schema-form";
import { toast } from "@/ui/toast";
import { useIsHeld } from "./shifting";

export type Approval = Schemas["ApprovalPublic"];

const MOST_AT_ONCE = 200;

const refreshWork = () => refresh("/v1/approvals", "/v1/calls", "/v1/runs", "/v1/sessions");

/** Whether it waits for a decision, or its approved call has yet to end. */
export const isUnfinished = (approval?: Approval) =>
  approval?.status === "pending" || (approval?.status === "approved" && approval.outcome === null);

/** Whether this viewer can only deny it, since it is their own. */
export const needsSecondPerson = ({ user, approver }: Approval, viewer: string | null) =>
  user === viewer && approver === "team";

const decidedHere = new Set<string>();

function approve(id: string, consent: Schemas["Consent"]) {
  return client
    .POST("/v1/approvals/{id}/approve", { params: { path: { id } }, body: consent })
    .then(() => decidedHere.add(id))
    .finally(refreshWork);
}

/** A dialog goes with its approval's row. If that was not this page's doing, this says what happened. */
function useNoticeOfOtherDecision(id: string | undefined): void {
  useEffect(() => {
    async function tell(id: string) {
      const found = await body(client.GET("/v1/approvals/{id}", { params: { path: { id } } }));
      if (found.status === "pending" || decidedHere.has(id)) return;
      const { decided_by: user } = found;
      const by = isKeyId(user) ? "an admin's key" : user && unmask(personLabel(user, await displayNameOf(user)));
      const how = found.requested_arguments ? " with changes" : found.status === "approved" ? " as it was" : "";
      const what = found.status === "expired" ? "expired" : `was ${found.status}${how}${by ? ` by ${by}` : ""}`;
      toast.error(`${found.tool} ${what} while you had it open.`);
    }
    return () => {
      if (id && !decidedHere.has(id)) tell(id).catch(() => {}); // The page shows its own failure to load.
    };
  }, [id]);
}

/** Each succeeds or fails alone. Throws if any failed. */
export async function decideAll(approvals: Approval[], decision: "approve" | "deny", note?: string): Promise<void> {
  const failures: string[] = [];
  try {
    for (let at = 0; at < approvals.length; at += MOST_AT_ONCE) {
      const decisions = approvals.slice(at, at + MOST_AT_ONCE).map(({ id }) => ({ id, decision, note }));
      const { data } = await body(client.POST("/v1/approvals/decide", { body: { decisions } }));
      for (const [index, { id }] of decisions.entries()) if (!data[index]?.error) decidedHere.add(id);
      failures.push(...data.flatMap(({ error }) => sentenceFor(error) || []));
    }
  } finally {
    await refreshWork();
  }
  if (failures.length === 0) return;
  const count = approvals.length > 1 ? `${failures.length} of ${approvals.length} could not be decided. ` : "";
  throw new Error(count + failures[0]);
}

export type Decision = { approve: () => void; edit: () => void; deny: () => void; controls: ReactNode };

/** The buttons and dialogs that decide one approval, and the same actions for a keyboard. */
export function useDecision(approval: Approval, onDecided?: () => void): Decision {
  const [dialog, setDialog] = useState<"edit" | "deny" | null>(null);
  const consent = useChange({
    mutationFn: (remember?: Schemas["Consent"]["remember"]) => approve(approval.id, { remember }),
    onSuccess: onDecided,
  });
  const isHeld = useIsHeld();
  const needsAnother = needsSecondPerson(approval, useViewer().me.user);
  const { can_remember, new_hosts, session_id } = approval;
  const hasMenu = can_remember || new_hosts.length > 0;
  const shared = { onClose: () => setDialog(null), onDecided };
  const actions = {
    approve: () => needsAnother || isHeld || consent.mutate(undefined),
    edit: () => needsAnother || setDialog("edit"),
    deny: () => setDialog("deny"),
  };
  const controls = (
    <div className="flex flex-wrap items-center gap-2">
      {needsAnother ? (
        <p className="text-[13px] text-muted">An approver in your team must approve this.</p>
      ) : (
        <>
          <span className="flex gap-px max-sm:flex-1">
            <Button
              variant="primary"
              icon={Check}
              busy={consent.isPending}
              aria-disabled={isHeld || consent.isPending || undefined}
              onClick={actions.approve}
              className={hasMenu ? "flex-1 rounded-r-none" : "flex-1"}
            >
              Approve
            </Button>
            {hasMenu && (
              <Menu
                label="Approve and remember"
                trigger={
                  <Button variant="primary" icon={ChevronDown} aria-label="Remember" className="rounded-l-none" />
                }
                items={[
                  new_hosts.length > 0 && {
                    label: `Approve, and stop asking about ${unmask(new_hosts.join(", "))}`,
                    onSelect: () => consent.mutate("host"),
                  },
                  can_remember &&
                    session_id !== null && {
                      label: "Approve this tool for the session",
                      onSelect: () => consent.mutate("session"),
                    },
                  can_remember && { label: "Approve this tool always", onSelect: () => consent.mutate("always") },
                ]}
              />
            )}
          </span>
          <Button onClick={actions.edit}>Edit</Button>
        </>
      )}
      <Button onClick={actions.deny}>Deny</Button>
      {dialog === "edit" && <EditDialog approval={approval} {...shared} />}
      {dialog === "deny" && <DenyDialog approvals={[approval]} {...shared} />}
    </div>
  );
  return { ...actions, controls };
}

type DialogProps = { onClose: () => void; onDecided?: () => void };

function EditDialog({ approval, onClose, onDecided }: DialogProps & { approval: Approval }) {
  useNoticeOfOtherDecision(approval.id);
  const init = { params: { path: { id: approval.id } } };
  const schema = useQuery({
    // Not under /v1/approvals, which every event fetches again.
    queryKey: ["approval schema", approval.id],
    queryFn: () => body(client.GET("/v1/approvals/{id}/schema", init)),
  });
  // Until the schema is here, or if it cannot be had, the arguments' own types shape the form.
  const form = useSchemaForm(schema.data?.input_schema ?? {}, approval.arguments);
  return (
    <FormDialog
      title={`Edit ${approval.tool}`}
      description="The call runs with these arguments, and the model is told that you changed them."
      action="Approve with changes"
      onSubmit={() => approve(approval.id, { arguments: form.read() }).then(onDecided)}
      onClose={onClose}
    >
      {form.fields}
      {form.modes}
    </FormDialog>
  );
}

export function DenyDialog({ approvals, onClose, onDecided }: DialogProps & { approvals: Approval[] }) {
  useNoticeOfOtherDecision(approvals.length === 1 ? approvals[0]?.id : undefined);
  const [note, setNote] = useState("");
  return (
    <FormDialog
      title={`Deny ${approvals.length === 1 ? approvals[0]?.tool : plural(approvals.length, "call")}`}
      action="Deny"
      danger
      onSubmit={() => decideAll(approvals, "deny", note.trim() || undefined).then(onDecided)}
      onClose={onClose}
    >
      <Field label="Note" hint="Optional. The model reads it, so say what to do instead.">
        <Textarea value={note} onChange={(event) => setNote(event.target.value)} />
      </Field>
    </FormDialog>
  );
}

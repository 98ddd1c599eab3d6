import { Download, Pencil, Trash2 } from "lucide-react";
import { useState } from "react";
import { client, hasStatus, queryClient, refresh, type Schemas } from "@/api/client";
import { useDownload } from "@/api/download";
import { useViewer } from "@/api/viewer";
import { forgetStored } from "@/lib/stored";
import { FormDialog } from "@/ui/dialog";
import { Field, Input } from "@/ui/field";
import { Menu } from "@/ui/menu";
import { toast } from "@/ui/toast";
import { Person } from "@/work/person";

type Session = Schemas["SessionPublic"];

export const titleOf = ({ title }: Session) => title ?? "Untitled session";

/** The dialogs are apart from the menus, since a row can move or leave a list while its dialog is open. */
export function useSessionActions(afterDelete?: () => Promise<void>) {
  const { mayActFor } = useViewer();
  const [open, setOpen] = useState<{ action: "rename" | "delete"; session: Session } | null>(null);
  const onClose = () => setOpen(null);
  const save = useDownload();
  const download = (id: string, format: "markdown" | "json") =>
    save.mutate({
      path: `/v1/sessions/${id}/export?format=${format}`,
      name: `${id}.${format === "json" ? "json" : "md"}`,
    });
  return {
    menu: (session: Session) => (
      <Menu
        label={`Actions for ${titleOf(session)}`}
        items={[
          mayActFor(session.user) && {
            label: "Rename",
            icon: Pencil,
            onSelect: () => setOpen({ action: "rename", session }),
          },
          { label: "Export as Markdown", icon: Download, onSelect: () => download(session.id, "markdown") },
          { label: "Export as JSON", icon: Download, onSelect: () => download(session.id, "json") },
          !session.parent_run_id && {
            label: "Delete",
            icon: Trash2,
            danger: true,
            onSelect: () => setOpen({ action: "delete", session }),
          },
        ]}
      />
    ),
    dialog:
      open?.action === "rename" ? (
        <RenameDialog session={open.session} onClose={onClose} />
      ) : (
        open && <DeleteDialog session={open.session} onClose={onClose} afterDelete={afterDelete} />
      ),
  };
}

type DialogProps = { session: Session; onClose: () => void };

function RenameDialog({ session: { id, title: before }, onClose }: DialogProps) {
  const [title, setTitle] = useState(before ?? "");
  async function rename() {
    await client.PATCH("/v1/sessions/{id}", { params: { path: { id } }, body: { title } });
    await refresh("/v1/sessions");
  }
  return (
    <FormDialog title="Rename the session" action="Rename" onSubmit={rename} onClose={onClose}>
      <Field label="Title">
        <Input
          required
          pattern=".*\S.*"
          title="A title needs more than spaces."
          maxLength={256}
          value={title}
          onChange={(event) => setTitle(event.target.value)}
        />
      </Field>
    </FormDialog>
  );
}

function DeleteDialog({ session, onClose, afterDelete }: DialogProps & { afterDelete?: () => Promise<void> }) {
  const { id, user, active_run_id } = session;
  const isOwn = useViewer().me.user === user;
  async function remove() {
    await client.DELETE("/v1/sessions/{id}", { params: { path: { id } } }).catch((error) => {
      if (!hasStatus(error, 404)) throw error; // An earlier try went through, and its reply was lost.
    });
    await afterDelete?.();
    forgetStored(id);
    queryClient.removeQueries({ predicate: ({ queryKey }) => JSON.stringify(queryKey).includes(id) });
    await refresh("/v1/sessions", "/v1/runs", "/v1/approvals");
    toast.done("The session was deleted.");
  }
  return (
    <FormDialog
      danger
      title={
        isOwn ? (
          "Delete this session?"
        ) : (
          <>
            Delete this session of <Person withId user={user} />?
          </>
        )
      }
      action="Delete"
      onSubmit={remove}
      onClose={onClose}
    >
      <p className="wrap-anywhere font-medium">{titleOf(session)}</p>
      <p className="text-muted">
        Its messages, files, calls and approvals are erased for good. Usage, the audit log and what agents have
        remembered stay.
        {active_run_id && " Its run is stopped first, though a call that has been sent may still take effect."}
      </p>
    </FormDialog>
  );
}

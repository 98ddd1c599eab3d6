import { type ComponentProps, useState } from "react";
import { ApiError } from "@/api/client";
import { FormDialog } from "@/ui/dialog";
import { Checkbox } from "@/ui/field";
import { Person } from "@/work/person";

type Dependent = { id: string; name: string | null; user: string | null };
type Props = Omit<ComponentProps<typeof FormDialog>, "onSubmit"> & { run: (force: boolean) => Promise<unknown> };

const LISTS: Record<string, "agents" | "schedules"> = {
  skill_in_use: "agents",
  agent_in_use: "agents",
  breaks_schedules: "schedules",
};

/** Confirms a change. If it is refused because agents or schedules would stop, it names them and offers to go on. */
export function ForceDialog({ run, children, ...dialog }: Props) {
  const [stopped, setStopped] = useState<{ kind: string; rows: Dependent[] }>();
  const [isForced, setForced] = useState(false);
  async function submit() {
    try {
      await run(isForced);
    } catch (error) {
      const kind = error instanceof ApiError && LISTS[error.code];
      if (kind) setStopped({ kind, rows: error.problem[kind] as Dependent[] });
      throw error;
    }
  }
  const label = ({ id, name, user }: Dependent) => (
    <span key={id} className="block">
      {name ?? "Unnamed"} ({user ? <Person user={user} /> : "shared"})
    </span>
  );
  return (
    <FormDialog {...dialog} unsaved={false} onSubmit={submit}>
      {children}
      {stopped && (
        <Checkbox
          label={`${dialog.action} anyway, and stop these ${stopped.kind}`}
          hint={stopped.rows.map(label)}
          checked={isForced}
          onChange={({ target }) => setForced(target.checked)}
        />
      )}
    </FormDialog>
  );
}

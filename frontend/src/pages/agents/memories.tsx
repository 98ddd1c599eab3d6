import { Brain } from "lucide-react";
import { client, refresh, type Schemas } from "@/api/client";
import { usePaged } from "@/api/paged";
import { useViewer } from "@/api/viewer";
import { edited } from "@/lib/edits";
import { FormDialog } from "@/ui/dialog";
import { Field, Textarea } from "@/ui/field";
import { List } from "@/ui/list";
import { Menu } from "@/ui/menu";
import { Section } from "@/ui/page";
import { Empty } from "@/ui/states";
import { Time } from "@/ui/time";
import { Person } from "@/work/person";
import { useWhose } from "@/work/whose";
import { type Closable, useDialogs } from "../settings/dialogs";
import { useForm } from "../settings/form";

type Memory = Schemas["MemoryPublic"];

const keeperOf = ({ agent }: Memory) => agent ?? "Runs with no saved agent";

export function Memories() {
  const whose = useWhose();
  const { mayActFor } = useViewer();
  const list = usePaged("/v1/memories", { query: { user: whose.user } });
  const dialogs = useDialogs("/v1/memories");
  const erase = (memory: Memory) =>
    dialogs.confirm({
      title: "Erase this memory?",
      description: "Later sessions will not know it.",
      action: "Erase",
      run: () => client.DELETE("/v1/memories/{id}", { params: { path: { id: memory.id } } }),
    });
  return (
    <Section
      title="Memory"
      description="What agents have noted, and will read in later sessions."
      actions={whose.control}
    >
      <List
        list={list}
        label="Memories"
        empty={
          <Empty icon={Brain} title="Nothing is remembered">
            Turn on Memory for an agent, and ask it to remember something. You can correct or erase it here.
          </Empty>
        }
      >
        {(memory) => (
          <div className="flex items-start gap-3 px-4 py-3">
            <div className="min-w-0 flex-1">
              <p className="whitespace-pre-wrap">{memory.text}</p>
              <p className="mt-1 text-muted text-xs">
                {keeperOf(memory)} ·{" "}
                {whose.isEveryone && (
                  <>
                    <Person user={memory.user} /> ·{" "}
                  </>
                )}
                <Time at={memory.updated_at} />
              </p>
            </div>
            <Menu
              label={`Actions for the memory of ${keeperOf(memory)}`}
              items={[
                mayActFor(memory.user) && {
                  label: "Edit",
                  onSelect: () => dialogs.open((onClose) => <MemoryDialog memory={memory} onClose={onClose} />),
                },
                { label: "Erase", danger: true, onSelect: () => erase(memory) },
              ]}
            />
          </div>
        )}
      </List>
      {dialogs.shown}
    </Section>
  );
}

function MemoryDialog({ memory, onClose }: { memory: Memory } & Closable) {
  const { values, text } = useForm({ text: memory.text });
  async function save() {
    await client.PATCH("/v1/memories/{id}", {
      params: { path: { id: memory.id } },
      body: { ...values, ...edited(memory, values) },
    });
    await refresh("/v1/memories");
  }
  return (
    <FormDialog title="Edit memory" action="Save" onSubmit={save} onClose={onClose}>
      <Field label="Text">
        <Textarea required {...text("text")} />
      </Field>
    </FormDialog>
  );
}

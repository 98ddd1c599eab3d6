import { BookOpenText, Plus } from "lucide-react";
import { useState } from "react";
import { api, client, refresh, type Schemas, send } from "@/api/client";
import { useDownload } from "@/api/download";
import { usePaged } from "@/api/paged";
import { basePath } from "@/lib/location";
import { Button } from "@/ui/button";
import { Code } from "@/ui/code";
import { Dialog, FormDialog } from "@/ui/dialog";
import { Field, Input, Textarea } from "@/ui/field";
import { Table } from "@/ui/list";
import { Section } from "@/ui/page";
import { Empty, Loaded } from "@/ui/states";
import { Time } from "@/ui/time";
import { toast } from "@/ui/toast";
import { menuColumn, Titled } from "../settings/columns";
import { type Closable, useDialogs } from "../settings/dialogs";
import { useForm } from "../settings/form";
import { ForceDialog } from "./force-dialog";
import { AudienceFields, ONLY_ME, SharingDialog, sharingOf, useSharing } from "./sharing";

type Skill = Schemas["SkillPublic"];

const EXAMPLE =
  "---\nname: release-notes\ndescription: Use when asked for release notes.\n---\nGroup the changes by area.";

const isStored = ({ source }: Skill) => source !== "operator";

export function Skills() {
  const { canShare, canDelete, ownerOf } = useSharing();
  const list = usePaged("/v1/skills");
  const dialogs = useDialogs("/v1/skills");
  function share(skill: Skill) {
    const save = (body: Schemas["SharingUpdate"]) =>
      client.PATCH("/v1/skills/{id}", { params: { path: { id: skill.id } }, body }).then(() => refresh("/v1/skills"));
    dialogs.open((onClose) => <SharingDialog row={skill} onSave={save} onClose={onClose} />);
  }
  const show = (skill: Skill) => dialogs.open((onClose) => <SkillDialog skill={skill} onClose={onClose} />);
  const remove = ({ id, name }: Skill) =>
    dialogs.open((onClose) => (
      <ForceDialog
        danger
        title={`Delete ${name}?`}
        description="Its files go with it, and runs that are under way lose it."
        action="Delete"
        run={(force) =>
          client
            .DELETE("/v1/skills/{id}", { params: { path: { id }, query: { force } } })
            .then(() => refresh("/v1/skills", "/v1/agents", "/v1/schedules"))
        }
        onClose={onClose}
      />
    ));
  const add = (
    <Button variant="primary" icon={Plus} onClick={() => dialogs.open((onClose) => <AddDialog onClose={onClose} />)}>
      Add a skill
    </Button>
  );
  return (
    <Section
      title="Skills"
      description="Know-how that an agent loads when it needs it."
      actions={list.rows.length > 0 && add}
    >
      <Table
        list={list}
        label="Skills"
        empty={
          <Empty icon={BookOpenText} title="No skills yet" action={add}>
            Add a SKILL.md, or a zip of a skill's folder. Then name it in an agent's skills.
          </Empty>
        }
        columns={[
          {
            header: "Name",
            cell: (skill) => (
              <>
                <Titled
                  title={
                    <button type="button" className="row-link" onClick={() => show(skill)}>
                      {skill.name}
                    </button>
                  }
                >
                  {skill.description}
                </Titled>
                <NameNote skill={skill} all={list.rows} />
              </>
            ),
          },
          {
            header: "Owner",
            width: "w-32",
            optional: true,
            cell: (skill) => (isStored(skill) ? ownerOf(skill) : "The operator"),
          },
          { header: "Changed", width: "w-28", optional: true, cell: (skill) => <Time at={skill.updated_at} /> },
          menuColumn<Skill>(
            ({ name }) => name,
            (skill) => [
              isStored(skill) &&
                canShare(skill) && { label: skill.shared ? "Share or unshare" : "Share", onSelect: () => share(skill) },
              isStored(skill) && canDelete(skill) && { label: "Delete", danger: true, onSelect: () => remove(skill) },
            ],
          ),
        ]}
      />
      {dialogs.shown}
    </Section>
  );
}

/** Says which of two skills of one name an agent gets. */
function NameNote({ skill, all }: { skill: Skill; all: Skill[] }) {
  const winner = all.find(({ id }) => id === skill.hidden_by);
  const note = skill.hidden_by
    ? `Hidden: for you, this name means ${winner?.shared === false ? "your own" : "another shared"} skill.`
    : all.some(({ hidden_by }) => hidden_by === skill.id) &&
      "It hides a more widely shared skill of this name. Agents that were saved with that one keep it.";
  return note && <p className="whitespace-normal text-warn text-xs">{note}</p>;
}

function SkillDialog({ skill: { id, name, description, files }, onClose }: { skill: Skill } & Closable) {
  const query = api.useQuery("get", "/v1/skills/{id}", { params: { path: { id } } });
  const save = useDownload();
  const download = (file: string) =>
    save.mutate({
      path: `/v1/skills/${id}/files/${file.split("/").map(encodeURIComponent).join("/")}`,
      name: file.replace(/.*\//, ""),
    });
  return (
    <Dialog wide title={name} description={description} onClose={onClose}>
      <Loaded query={query}>{({ body }) => <Code text={body} />}</Loaded>
      <ul aria-label="Files" className="flex flex-wrap gap-x-4 gap-y-2 text-[13px]">
        {files.map((file) => (
          <li key={file} className="min-w-0">
            <button type="button" className="link text-left" onClick={() => download(file)}>
              {file}
            </button>
          </li>
        ))}
      </ul>
    </Dialog>
  );
}

function AddDialog({ onClose }: Closable) {
  const [file, setFile] = useState<File>();
  const { values, set, text } = useForm({ content: "", audience: ONLY_ME });
  async function upload() {
    const options = {
      method: "POST",
      body: file ?? values.content,
      headers: { "Content-Type": "application/octet-stream" },
    };
    const { shared, team } = sharingOf(values.audience);
    const query = new URLSearchParams({ shared: `${shared}`, ...(team && { team }) });
    const saved: Skill = await (await send(new Request(`${basePath}/v1/skills/upload?${query}`, options))).json();
    toast.done(`Saved as ${saved.name}.`);
    await refresh("/v1/skills");
  }
  return (
    <FormDialog
      title="Add a skill"
      description="It replaces your skill of the same name."
      action="Save skill"
      onSubmit={upload}
      onClose={onClose}
    >
      <Field label="File" hint="A SKILL.md, or a zip of the skill's folder.">
        <Input
          type="file"
          accept=".md,.zip"
          className="content-center file:mr-3 file:font-medium file:text-accent"
          onChange={(event) => setFile(event.target.files?.[0])}
        />
      </Field>
      {!file && (
        <Field label="Or write its SKILL.md">
          <Textarea required className="min-h-32 font-mono text-xs" placeholder={EXAMPLE} {...text("content")} />
        </Field>
      )}
      <AudienceFields value={values.audience} onChange={(chosen) => set("audience", chosen)} />
    </FormDialog>
  );
}

/** Agents as files: downloading one, and importing one. */

import { useNavigate } from "@tanstack/react-router";
import { useState } from "react";
import { body, client, explain, refresh, type Schemas } from "@/api/client";
import { download as downloadFile } from "@/api/download";
import { readText } from "@/lib/files";
import { FormDialog } from "@/ui/dialog";
import { Field, Input, Textarea } from "@/ui/field";
import type { Closable } from "../settings/dialogs";
import { objectIn, orNull, useForm } from "../settings/form";
import type { Agent } from "./access";
import { NAME_FORMAT } from "./definition";
import { AudienceFields, ONLY_ME, sharingOf } from "./sharing";

const EXAMPLE = "---\nname: triage\ndescription: Sorts new issues.\n---\nRead each new issue, and label it.";
const MAX_FILE_BYTES = 2 ** 22;

export const download = ({ id, name, version }: Agent) =>
  downloadFile({ path: `/v1/agents/${id}/markdown?version=${version}`, name: `${name}.md` });

export function ImportDialog({ onClose }: Closable) {
  const navigate = useNavigate();
  const { values, set, text } = useForm({ content: "", name: "", audience: ONLY_ME });
  const [fileError, setFileError] = useState("");
  async function choose(file?: File) {
    setFileError("");
    try {
      if (file && file.size > MAX_FILE_BYTES) throw new Error(`${file.name} is too large to be an agent.`);
      if (file) set("content", await readText(file));
    } catch (error) {
      set("content", "");
      setFileError(explain(error));
    }
  }
  async function save() {
    const name = orNull(values.name);
    const own = { ...(name && { name }), ...sharingOf(values.audience) };
    const json = /^\s*\{\s*"/.test(values.content) && objectIn("Its text", values.content);
    const { id } = await body(
      json
        ? client.POST("/v1/agents", { body: { ...(json as Schemas["AgentCreate"]), ...own } })
        : client.POST("/v1/agents/import", { body: { markdown: values.content, ...own } }),
    );
    await refresh("/v1/agents");
    await navigate({ to: `/agents/${id}` });
  }
  return (
    <FormDialog title="Import an agent" action="Import" onSubmit={save} onClose={onClose}>
      <Field label="File" hint="Choose one, or paste its text below." error={fileError}>
        <Input
          type="file"
          accept=".md,.markdown,.txt,.json"
          className="content-center file:mr-3 file:font-medium file:text-accent"
          onChange={({ target }) => choose(target.files?.[0])}
        />
      </Field>
      <Field label="Markdown" hint="Its fields as front matter, and its instructions below. An agent's JSON works too.">
        <Textarea required className="min-h-40 font-mono text-xs" placeholder={EXAMPLE} {...text("content")} />
      </Field>
      <Field label="Name" hint="Leave it empty for the one in the text.">
        <Input {...NAME_FORMAT} {...text("name")} />
      </Field>
      <AudienceFields value={values.audience} onChange={(chosen) => set("audience", chosen)} />
    </FormDialog>
  );
}

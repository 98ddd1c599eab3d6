import { SlidersHorizontal } from "lucide-react";
import { useState } from "react";
import type { Schemas } from "@/api/client";
import { useViewer } from "@/api/viewer";
import { Button } from "@/ui/button";
import { FormDialog } from "@/ui/dialog";
import { Checkbox, Field, Input, Select } from "@/ui/field";
import { ErrorNotice } from "@/ui/notice";
import { useAgent, useRunnableAgents } from "../agents/access";
import { AgentOptions, missingName, VersionOptions } from "../agents/agent-options";

const ABILITIES = {
  workspace: ["Files", "It may read and write files in this session."],
  spawn_agents: ["Sub-agents", "It may hand parts of the work to copies of itself."],
  code_mode: ["Code mode", "It may write a small program that calls the tools."],
} as const;
type Ability = keyof typeof ABILITIES;

export type Options = { agent: string; version?: number; model: string; variables: Record<string, string> } & Record<
  Ability,
  boolean
>;

export const USUAL: Options = {
  agent: "",
  model: "",
  variables: {},
  workspace: true,
  spawn_agents: false,
  code_mode: false,
};

/** A saved agent keeps all of its own fields. */
export function fieldsOf({
  agent,
  version,
  variables,
  model,
  ...abilities
}: Options): Omit<Schemas["RunCreate"], "input"> {
  return agent
    ? { agent, agent_version: version, variables }
    : { model: model.trim() || undefined, ask_user: true, ...abilities };
}

type Props = { options: Options; onChange: (options: Options) => void };

/** A field for each placeholder in the chosen agent's instructions, but for those that the session has `filled`. */
export function Variables({ options, onChange, filled = [] }: Props & { filled?: string[] }) {
  const { variables } = options;
  const { data: agent } = useAgent(options.agent, options.version);
  const asked = agent?.placeholders.filter((name) => !filled.includes(name)) ?? [];
  if (!asked.length) return null;
  return (
    <div className="flex max-h-44 flex-wrap gap-3 overflow-y-auto border-b p-3">
      {asked.map((name) => (
        <Field key={name} label={name} className="flex-1 basis-36">
          <Input
            required
            value={variables[name] ?? ""}
            onChange={({ target }) => onChange({ ...options, variables: { ...variables, [name]: target.value } })}
          />
        </Field>
      ))}
    </div>
  );
}

export function OptionsButton(props: Props) {
  const [isOpen, setOpen] = useState(false);
  const { default_model } = useViewer().info;
  const { agent, version, model } = props.options;
  const { data, isError } = useAgent(agent, version);
  const agentName = isError ? missingName(agent) : (data?.name ?? "…");
  const pinned = version ? `, ${data?.draft ? "draft" : "version"} ${version}` : "";
  return (
    <>
      <Button variant="ghost" icon={SlidersHorizontal} className="shrink! px-2!" onClick={() => setOpen(true)}>
        <span className="sr-only">Options: </span>
        <span className="truncate">{agent ? agentName + pinned : model || default_model || "Choose a model"}</span>
      </Button>
      {isOpen && <OptionsDialog {...props} onClose={() => setOpen(false)} />}
    </>
  );
}

function OptionsDialog({ options, onChange, onClose }: Props & { onClose: () => void }) {
  const [edited, setEdited] = useState(options);
  const change = (changes: Partial<Options>) => setEdited({ ...edited, ...changes });
  const { info } = useViewer();
  const { agents, isPending, error } = useRunnableAgents();
  const placeholders = useAgent(edited.agent, edited.version).data?.placeholders ?? [];
  function setVariable(name: string, value: string) {
    const { [name]: _, ...others } = edited.variables;
    change({ variables: value ? { ...others, [name]: value } : others });
  }
  return (
    <FormDialog title="Run options" action="Use these" onSubmit={async () => onChange(edited)} onClose={onClose}>
      <ErrorNotice error={error} />
      <Field label="Agent">
        <Select
          value={edited.agent}
          onChange={(event) => change({ agent: event.target.value, version: undefined, variables: {} })}
        >
          <option value="">No saved agent</option>
          <AgentOptions agents={agents} chosen={edited.agent} isPending={isPending} />
        </Select>
      </Field>
      {edited.agent && (
        <Field label="Version">
          <Select
            value={edited.version ?? ""}
            onChange={({ target }) => change({ version: Number(target.value) || undefined })}
          >
            <VersionOptions agent={edited.agent} chosen={`${edited.version ?? ""}`} />
          </Select>
        </Field>
      )}
      {placeholders.map((name) => (
        <Field key={name} label={`{${name}}`} hint="In a session, it keeps its last value unless you give another.">
          <Input value={edited.variables[name] ?? ""} onChange={({ target }) => setVariable(name, target.value)} />
        </Field>
      ))}
      {!edited.agent && (
        <>
          <Field label="Model" hint="As PROVIDER:ID. Leave it empty for the default.">
            <Input
              placeholder={info.default_model ?? ""}
              value={edited.model}
              onChange={(event) => change({ model: event.target.value })}
            />
          </Field>
          {Object.entries(ABILITIES).map(([name, [label, hint]]) => (
            <Checkbox
              key={name}
              label={label}
              hint={hint}
              checked={edited[name as Ability]}
              onChange={(event) => change({ [name]: event.target.checked })}
            />
          ))}
        </>
      )}
    </FormDialog>
  );
}

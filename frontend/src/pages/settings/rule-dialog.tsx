import { body, client, refresh, type Schemas } from "@/api/client";
import { useViewer } from "@/api/viewer";
import { FormDialog } from "@/ui/dialog";
import { Checkbox, Field, Input, Select, Textarea } from "@/ui/field";
import { Segments } from "@/ui/tabs";
import type { Closable } from "./dialogs";
import { namesIn, objectIn, orNull, useForm } from "./form";
import type { Rule } from "./rule-terms";

const EFFECTS = [
  { value: "allow", label: "Allow", tone: "good" },
  { value: "ask", label: "Ask", tone: "warn" },
  { value: "deny", label: "Deny", tone: "bad" },
] as const;

export function RuleDialog({ onMade, onClose }: { onMade: (rule: Schemas["RuleCreated"]) => void } & Closable) {
  const { isAdmin, isTeamAdmin } = useViewer();
  const { values, set, text, tick } = useForm({
    effect: "ask" as Rule["effect"],
    level: "user" as Rule["level"],
    name: "",
    server: "*",
    tool: "",
    asksTeam: false,
    when: "",
    allowed: "",
    required: "",
    schema: "",
  });
  const { effect, level } = values;
  const isNamed = level === "agent" || (level === "team" && isAdmin);
  // Users name their own connections, so a rule for others goes by the server.
  const needsServer = level === "team" || level === "deployment";

  async function save() {
    const limits = {
      allowed_keys: namesIn(values.allowed),
      required_keys: namesIn(values.required),
      schema: objectIn("Arguments must fit", values.schema),
    };
    const rule: Schemas["RuleCreate"] = {
      effect,
      level,
      tool: values.tool.trim(),
      server: needsServer ? orNull(values.server) : null,
      approver: effect === "ask" && values.asksTeam ? "team" : "user",
      when: objectIn("Applies only when", values.when),
      arguments: Object.values(limits).some(Boolean) ? limits : null,
      ...(isNamed && { [level]: values.name.trim() }),
    };
    const made = await body(client.POST("/v1/policies", { body: rule }));
    await refresh("/v1/policies");
    onMade(made);
  }

  return (
    <FormDialog title="New rule" action="Save rule" onSubmit={save} onClose={onClose}>
      <div className="grid grid-flow-col auto-cols-fr gap-4">
        <Field label="Binds">
          <Select {...text("level")}>
            <option value="user">You</option>
            <option value="agent">Your runs of an agent</option>
            {isTeamAdmin && <option value="team">Your team</option>}
            {isAdmin && <option value="team">A team</option>}
            {isAdmin && <option value="deployment">Everyone</option>}
          </Select>
        </Field>
        {isNamed && (
          <Field label={level === "agent" ? "Agent" : "Team"}>
            <Input required {...text("name")} />
          </Field>
        )}
      </div>
      {needsServer && (
        <Field label="Server" hint="A listed server's name, a URL, or * for any.">
          <Input required {...text("server")} />
        </Field>
      )}
      <Field
        label="Tool"
        hint={`${needsServer ? "The tool's own name" : "The connection, a dot, and the tool"}. A * stands for any characters.`}
      >
        <Input required placeholder={needsServer ? "delete_*" : "tracker.create_*"} {...text("tool")} />
      </Field>
      <Segments label="Effect" value={effect} options={EFFECTS} onChange={(effect) => set("effect", effect)} />
      {effect === "ask" && (
        <Checkbox label="Ask a team approver" hint="The user cannot approve their own call." {...tick("asksTeam")} />
      )}
      <details>
        <summary className="w-fit font-medium text-[13px]">Condition and limits</summary>
        <div className="mt-3 grid grid-cols-1 gap-4">
          <Field label="Applies only when" hint="A JSON Schema. The rule ignores calls whose arguments do not fit it.">
            <Textarea
              className="font-mono text-xs"
              placeholder='{"properties": {"amount": {"exclusiveMinimum": 100}}}'
              {...text("when")}
            />
          </Field>
          <Field label="Allowed arguments" hint="Names, with commas. A call with any other is denied.">
            <Input {...text("allowed")} />
          </Field>
          <Field label="Required arguments" hint="A call that lacks one is denied.">
            <Input {...text("required")} />
          </Field>
          <Field label="Arguments must fit" hint="A JSON Schema. A call that breaks it is denied.">
            <Textarea className="font-mono text-xs" {...text("schema")} />
          </Field>
        </div>
      </details>
    </FormDialog>
  );
}

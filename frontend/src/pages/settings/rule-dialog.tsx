import { body, client, refresh, type Schemas } from "@/api/client";
import { useViewer } from "@/api/viewer";
import { FormDialog } from "@/ui/dialog";
import { Checkbox, Field, Input, Select, Textarea } from "@/ui/field";
import { Segments } from "@/ui/tabs";
import { TeamPicker } from "@/work/pickers";
import type { Closable } from "./dialogs";
import { namesIn, objectIn, orNull, useForm } from "./form";
import type { Rule } from "./rule-terms";
import { RuleTest } from "./rule-test";

const EFFECTS = [
  { value: "allow", label: "Allow", tone: "good" },
  { value: "ask", label: "Ask", tone: "warn" },
  { value: "deny", label: "Deny", tone: "bad" },
] as const;

const asText = (schema: unknown) => (schema ? JSON.stringify(schema, null, 2) : "");

function formOf(saved: Rule | undefined) {
  const limits = saved?.arguments;
  return {
    effect: saved?.effect ?? "ask",
    level: saved?.level ?? "user",
    name: (saved?.level === "agent" ? saved.agent : saved?.level === "team" && saved.team) || "",
    server: saved?.server ?? "*",
    tool: saved?.tool ?? "",
    asksTeam: saved?.approver === "team",
    isAfter: Boolean(saved?.after),
    afterServer: saved?.after?.server ?? "",
    afterTool: saved?.after?.tool ?? "",
    trusted: limits?.trusted_keys?.join(", ") ?? "",
    when: asText(saved?.when),
    allowed: limits?.allowed_keys?.join(", ") ?? "",
    required: limits?.required_keys?.join(", ") ?? "",
    schema: asText(limits?.schema),
  };
}

type Props = { saved?: Rule; onMade: (rule: Schemas["RuleCreated"]) => void } & Closable;

/** Makes a rule, or with `saved` one that takes its place. */
export function RuleDialog({ saved, onMade, onClose }: Props) {
  const { isAdmin, isTeamAdmin } = useViewer();
  const { values, set, text, tick, pick } = useForm(formOf(saved));
  const { effect, level } = values;
  const isNamed = level === "agent" || (level === "team" && isAdmin);
  // Users name their own connections, so a rule for others goes by the server.
  const needsServer = level === "team" || level === "deployment" || Boolean(saved?.server);

  function read(): Schemas["RuleCreate"] {
    const limits = {
      // An empty list allows no argument, and looks like an empty field.
      allowed_keys: namesIn(values.allowed) ?? (saved?.arguments?.allowed_keys?.length === 0 ? [] : null),
      required_keys: namesIn(values.required),
      schema: objectIn("Arguments must fit", values.schema),
      trusted_keys: effect === "allow" ? namesIn(values.trusted) : null,
    };
    return {
      effect,
      level,
      tool: values.tool.trim(),
      server: needsServer ? orNull(values.server) : null,
      approver: effect === "ask" && values.asksTeam ? "team" : "user",
      when: objectIn("Applies only when", values.when),
      after: values.isAfter ? { server: orNull(values.afterServer), tool: orNull(values.afterTool) } : null,
      arguments: Object.values(limits).some(Boolean) ? limits : null,
      ...(isNamed && { [level]: values.name.trim() }),
    };
  }

  async function save() {
    const made = await body(client.POST("/v1/policies", { body: { ...read(), replaces: saved?.id } }));
    await refresh("/v1/policies");
    onMade(made);
  }

  return (
    <FormDialog title={saved ? "Edit rule" : "New rule"} action="Save rule" onSubmit={save} onClose={onClose}>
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
            {level === "team" ? <TeamPicker required {...pick("name")} /> : <Input required {...text("name")} />}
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
      {effect === "allow" && (
        <Field
          label="Arguments that a person must have written"
          hint="Optional. Names, with commas. If a model or a result supplied one, the call asks."
        >
          <Input placeholder="to, cc, bcc" {...text("trusted")} />
        </Field>
      )}
      <Checkbox
        label="Only after a read"
        hint="It applies once the session has read from a tool. Outside a session, a key's last hour counts."
        {...tick("isAfter")}
      />
      {values.isAfter && (
        <div className="grid grid-cols-1 gap-4 pl-6 sm:grid-cols-2">
          <Field label="Read from server" hint="A listed name or a URL.">
            <Input placeholder="Any" {...text("afterServer")} />
          </Field>
          <Field label="Read from tool" hint="Such as fetch, or web.*">
            <Input placeholder="Any" {...text("afterTool")} />
          </Field>
        </div>
      )}
      <details open={Boolean(saved?.when || saved?.arguments) || undefined}>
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
      {/* A change to the form discards what was found for the rule as it was. */}
      <RuleTest key={JSON.stringify(values)} read={read} replaces={saved?.id} disabled={!values.tool.trim()} />
    </FormDialog>
  );
}

import { type ReactNode, useEffect } from "react";
import { useChange } from "@/api/change";
import { inline } from "@/api/client";
import { useViewer } from "@/api/viewer";
import { Button } from "@/ui/button";
import { Checkbox, Field, Input, Textarea } from "@/ui/field";
import { ErrorNotice } from "@/ui/notice";
import { Section } from "@/ui/page";
import { useUnsaved } from "@/ui/unsaved";
import { useForm } from "../settings/form";
import { ABILITIES, NAME_FORMAT, OTHER_FIELDS, type Values } from "./definition";
import { AudienceFields } from "./sharing";

type Props = {
  initial: Values;
  isNew?: boolean;
  isLocked?: boolean;
  onEdited?: (isEdited: boolean) => void;
  onSave: (values: Values, wantsReview: boolean) => Promise<unknown>;
};

function Group({ title, description, children }: { title: string; description?: string; children: ReactNode }) {
  return (
    <Section title={title} description={description}>
      <div className="card grid grid-cols-1 gap-4 p-4">{children}</div>
    </Section>
  );
}

export function AgentForm({ initial, isNew, isLocked, onEdited, onSave }: Props) {
  const { info } = useViewer();
  const { values, set, text, tick, isEdited } = useForm(initial);
  useUnsaved(isEdited && "edits");
  useEffect(() => onEdited?.(isEdited), [onEdited, isEdited]);
  const save = useChange({ mutationFn: (wantsReview: boolean) => onSave(values, wantsReview), ...inline });
  return (
    <form
      onSubmit={(event) => {
        event.preventDefault();
        save.mutate(event.nativeEvent.submitter?.getAttribute("name") === "review");
      }}
    >
      <fieldset disabled={isLocked} className="grid min-w-0 grid-cols-1 gap-6">
        <Group title="What it does">
          {isNew && (
            <Field label="Name" hint="Lower-case letters, digits, - and _. It cannot be changed later.">
              <Input required {...NAME_FORMAT} {...text("name")} />
            </Field>
          )}
          <Field label="Description" hint="An agent that can delegate to this one reads it.">
            <Input {...text("description")} />
          </Field>
          <Field
            label="Instructions"
            hint="A {placeholder} is filled from the variables of each run. Its name has only A to Z, digits and _."
          >
            <Textarea className="min-h-32" {...text("instructions")} />
          </Field>
          <Field label="Model" hint="As provider:id. Leave it empty for the default.">
            <Input placeholder={info.default_model ?? undefined} {...text("model")} />
          </Field>
          {isNew && <AudienceFields value={values.audience} onChange={(chosen) => set("audience", chosen)} />}
        </Group>
        <Group title="What it can use">
          <Checkbox
            label="Every connection"
            hint="The tools of all the servers that its user has connected."
            {...tick("usesEveryConnection")}
          />
          {!values.usesEveryConnection && (
            <Field
              label="Connections"
              hint="Names, with commas. Leave it empty for none. A shared agent names listed servers or its team's connections, or gives URLs."
            >
              <Input {...text("connections")} />
            </Field>
          )}
          <Field label="Servers it needs" hint="Listed servers, with commas. A run waits for its user to connect each.">
            <Input {...text("servers")} />
          </Field>
          <div className="grid grid-cols-1 gap-4 sm:grid-cols-2">
            {ABILITIES.map(([name, label, hint]) => (
              <Checkbox key={name} label={label} hint={hint} {...tick(name)} />
            ))}
          </div>
          <div className="grid grid-cols-1 gap-4 sm:grid-cols-2">
            <Field label="Skills" hint="Names, with commas, or * for all.">
              <Input {...text("skills")} />
            </Field>
            <Field label="Sub-agents" hint="Saved agents that it may delegate to.">
              <Input {...text("sub_agents")} />
            </Field>
          </div>
        </Group>
        <Group title="Budget for each run" description="Checked before each model request.">
          <div className="grid grid-cols-2 gap-4 sm:grid-cols-4">
            <Field label="Turns">
              <Input type="number" min={1} placeholder="Default" {...text("turns")} />
            </Field>
            <Field label="Tokens">
              <Input type="number" min={1} placeholder="No limit" {...text("tokens")} />
            </Field>
            <Field label="US dollars">
              <Input type="number" min={0} step="any" placeholder="No limit" {...text("cost")} />
            </Field>
            <Field label="Seconds of work">
              <Input type="number" min={0} step="any" placeholder="No limit" {...text("seconds")} />
            </Field>
          </div>
        </Group>
        <details>
          <summary className="w-fit font-semibold">Advanced</summary>
          <Field
            className="mt-3"
            label={OTHER_FIELDS}
            hint="As JSON, with the names of the API reference: rules, output_schema, deny_tools and the rest. A field that is left out goes back to its default."
          >
            <Textarea className="font-mono text-xs" placeholder='{"deny_tools": ["*.delete_*"]}' {...text("other")} />
          </Field>
        </details>
        {!isLocked && (
          <div className="sticky bottom-0 grid grid-cols-1 gap-3 border-t bg-surface py-3">
            <ErrorNotice error={save.error} />
            <div className="flex flex-wrap gap-2">
              <Button type="submit" variant="primary" busy={save.isPending && !save.variables}>
                {isNew ? "Save agent" : "Save draft"}
              </Button>
              {!isNew && (
                <Button type="submit" name="review" busy={save.isPending && save.variables}>
                  Save and publish…
                </Button>
              )}
            </div>
          </div>
        )}
      </fieldset>
    </form>
  );
}

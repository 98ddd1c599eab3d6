import { useMutation } from "@tanstack/react-query";
import { body, client, inline, type Schemas } from "@/api/client";
import { words } from "@/lib/format";
import { Badge, Status } from "@/ui/badge";
import { Button } from "@/ui/button";
import { Dialog } from "@/ui/dialog";
import { Field, Input, Textarea } from "@/ui/field";
import { ErrorNotice, Notice, Prose } from "@/ui/notice";
import type { Closable } from "./dialogs";
import { objectIn, orNull, useForm } from "./form";
import { onServer } from "./rule-terms";

const VERDICTS = {
  allow: { tone: "good", title: "It would run" },
  ask: { tone: "warn", title: "It would wait for approval" },
  deny: { tone: "bad", title: "It would be denied" },
} as const;

export function ExplainDialog({ onClose }: Closable) {
  const { values, text } = useForm({ tool: "", arguments: "", agent: "" });
  const explain = useMutation({
    ...inline,
    async mutationFn() {
      const question = {
        tool: values.tool.trim(),
        arguments: objectIn("Arguments", values.arguments) ?? {},
        agent: orNull(values.agent),
      };
      return body(client.POST("/v1/policies/explain", { body: question }));
    },
  });
  return (
    <Dialog
      title="Explain a call"
      description="See what would happen if you made it. Nothing is sent."
      onClose={onClose}
    >
      <form
        className="grid grid-cols-1 gap-4"
        onChange={() => explain.reset()}
        onSubmit={(event) => {
          event.preventDefault();
          explain.mutate();
        }}
      >
        <Field label="Tool" hint="One of your connections, a dot, and the tool.">
          <Input required placeholder="tracker.create_issue" {...text("tool")} />
        </Field>
        <Field label="Arguments" hint="Optional, as JSON.">
          <Textarea className="font-mono text-xs" {...text("arguments")} />
        </Field>
        <Field label="Agent" hint="Optional. The saved agent that makes the call.">
          <Input {...text("agent")} />
        </Field>
        <Button type="submit" variant="primary" className="justify-self-end" busy={explain.isPending}>
          Explain
        </Button>
      </form>
      <div aria-live="polite" className="grid grid-cols-1 gap-2 empty:hidden">
        <ErrorNotice error={explain.error} />
        {explain.data && <Answer {...explain.data} />}
      </div>
    </Dialog>
  );
}

function Answer({ effect, reason, approver, rule_id, matched, argument_problems }: Schemas["Explanation"]) {
  return (
    <>
      <Notice {...VERDICTS[effect]}>
        <Prose text={reason} /> {effect === "ask" && approver === "team" && "An approver of your team decides."}
      </Notice>
      {argument_problems.length > 0 && (
        <Notice title="The tool would not take these arguments">
          {argument_problems.map((problem) => (
            <p key={problem}>
              <Prose text={problem} />
            </p>
          ))}
        </Notice>
      )}
      {matched.length > 0 && (
        <ul aria-label="Rules that name this tool" className="divide-y rounded-lg border text-[13px]">
          {matched.map((rule) => (
            <li key={rule.id} className="flex items-center gap-2 px-3 py-2">
              <p className="min-w-0 flex-1 font-medium">
                {rule.tool}
                <span className="block font-normal text-muted text-xs">
                  {words(rule.level)} rule {onServer(rule.server)}
                </span>
              </p>
              {rule.id === rule_id && <Badge tone="accent">Decides</Badge>}
              <Status status={rule.effect} />
            </li>
          ))}
        </ul>
      )}
    </>
  );
}

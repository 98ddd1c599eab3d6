import { useChange } from "@/api/change";
import { body, client, inline, type Schemas } from "@/api/client";
import { useViewer } from "@/api/viewer";
import { words } from "@/lib/format";
import { Badge, Status } from "@/ui/badge";
import { Button } from "@/ui/button";
import { Dialog } from "@/ui/dialog";
import { Field, Input, Select, Textarea } from "@/ui/field";
import { ErrorNotice, Notice, Prose } from "@/ui/notice";
import { Origins } from "@/work/origins";
import { PersonPicker, TeamPicker } from "@/work/pickers";
import type { Closable } from "./dialogs";
import { objectIn, orNull, useForm } from "./form";
import { afterReading, namedByPerson, onServer, type Rule } from "./rule-terms";

const VERDICTS = {
  allow: { tone: "good", title: "It would run" },
  ask: { tone: "warn", title: "It would wait for approval" },
  deny: { tone: "bad", title: "It would be denied" },
} as const;

/** Someone whom the rule binds. */
function boundBy(rule: Rule | undefined, me: string | null) {
  if (rule?.user) return rule.user === me ? { whose: "mine", name: "" } : { whose: "user", name: rule.user };
  return rule?.team ? { whose: "team", name: rule.team } : { whose: "mine", name: "" };
}

/** With `rule`, it starts from a call that the rule names. */
export function ExplainDialog({ rule, onClose }: { rule?: Rule } & Closable) {
  const { isAdmin, isAnyAdmin, me } = useViewer();
  const { values, pick, text } = useForm({
    ...boundBy(rule, me.user),
    server: rule?.server === "*" ? "" : (rule?.server ?? ""),
    tool: rule?.tool ?? "",
    arguments: "",
    agent: rule?.agent ?? "",
    session: "",
    afterServer: "",
    afterTool: "",
  });
  const { whose } = values;
  const isNamed = whose === "user" || (whose === "team" && isAdmin);
  // Such a rule has the tool's own name, which means nothing without a server.
  const needsServer = Boolean(rule?.server) && values.tool === rule?.tool;
  const explain = useChange({
    ...inline,
    async mutationFn() {
      const after = { server: orNull(values.afterServer), tool: values.afterTool.trim() };
      if (after.server && !after.tool) throw new Error("Name the tool that was read, beside its server.");
      if (values.tool.includes("*")) throw new Error("A call is to one tool. Put a real name in place of the *.");
      const question = {
        ...(whose !== "mine" && { [whose]: isNamed ? values.name.trim() : me.team }),
        server: orNull(values.server),
        session_id: whose === "team" ? null : orNull(values.session),
        after: after.tool ? after : null,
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
      description="See what would happen to it, and why. Nothing is sent."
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
        {isAnyAdmin && (
          <div className="grid grid-flow-col auto-cols-fr gap-4">
            <Field label="Made by">
              <Select {...text("whose")}>
                <option value="mine">You</option>
                <option value="user">A user</option>
                <option value="team">{isAdmin ? "A new member of a team" : "A new member of your team"}</option>
              </Select>
            </Field>
            {isNamed && (
              <Field label={whose === "user" ? "User" : "Team"}>
                {whose === "user" ? (
                  <PersonPicker required {...pick("name")} />
                ) : (
                  <TeamPicker required {...pick("name")} />
                )}
              </Field>
            )}
          </div>
        )}
        <Field
          label="Server"
          hint={`${needsServer ? "" : "Optional. "}A listed server's name or a URL, in place of a connection.`}
        >
          <Input required={needsServer} {...text("server")} />
        </Field>
        <Field
          label="Tool"
          hint={values.server.trim() ? "The tool's own name." : "The connection, a dot, and the tool."}
        >
          <Input
            required
            placeholder={values.server.trim() ? "create_issue" : "tracker.create_issue"}
            autoFocus
            {...text("tool")}
          />
        </Field>
        <Field label="Arguments" hint="Optional, as JSON.">
          <Textarea className="font-mono text-xs" {...text("arguments")} />
        </Field>
        <Field label="Agent" hint="Optional. The saved agent that makes the call.">
          <Input {...text("agent")} />
        </Field>
        <details>
          <summary className="w-fit font-medium text-[13px]">What was read before</summary>
          <div className="mt-3 grid grid-cols-1 gap-4 sm:grid-cols-2">
            {whose !== "team" && (
              <Field label="Session" hint="Its id. What it has read counts." className="sm:col-span-2">
                <Input {...text("session")} />
              </Field>
            )}
            <Field label="Read from server" hint="In place of a connection.">
              <Input {...text("afterServer")} />
            </Field>
            <Field label="Read from tool" hint="Suppose that it was read.">
              <Input placeholder="web.fetch" {...text("afterTool")} />
            </Field>
          </div>
        </details>
        <Button type="submit" variant="primary" className="justify-self-end" busy={explain.isPending}>
          Explain
        </Button>
      </form>
      <div aria-live="polite" className="grid grid-cols-1 gap-2 empty:hidden">
        <ErrorNotice error={explain.error} />
        {explain.data && <Answer {...explain.data} />}
        {explain.data && isAnyAdmin && whose === "mine" && (
          <p className="text-[13px] text-muted">
            This is for a call of your own. To check a rule that binds others, choose them under Made by.
          </p>
        )}
      </div>
    </Dialog>
  );
}

function Answer(explanation: Schemas["Explanation"]) {
  const { effect, reason, approver, rule_id, matched, argument_problems, origins, tool_known } = explanation;
  return (
    <>
      <Notice {...VERDICTS[effect]}>
        <Prose text={reason} /> {effect === "ask" && approver === "team" && "An approver of the team decides."}
      </Notice>
      <Origins origins={origins} />
      {!tool_known && <Notice>No connection to that server lists this tool, so it counts as one that writes.</Notice>}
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
                  {words(rule.level)} rule{" "}
                  {[onServer(rule.server), afterReading(rule.after), namedByPerson(rule.trusted_keys)]
                    .filter(Boolean)
                    .join(" · ")}
                </span>
              </p>
              {rule.id === rule_id && <Badge tone="accent">Decides</Badge>}
              {rule.after_holds === false && <Badge>Not read yet</Badge>}
              <Status status={rule.effect} />
            </li>
          ))}
        </ul>
      )}
    </>
  );
}

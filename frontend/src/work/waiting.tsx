import { ExternalLink, Hand, type LucideIcon, MessageCircleQuestion, Plug, Unplug } from "lucide-react";
import { type ReactNode, useLayoutEffect, useState } from "react";
import { useChange } from "@/api/change";
import { api, client, inline, refresh, type Schemas } from "@/api/client";
import { useViewer } from "@/api/viewer";
import { isWebUrl } from "@/lib/location";
import { CredentialsDialog } from "@/pages/connections/credentials";
import { Button, buttonClass } from "@/ui/button";
import { ErrorNotice, Notice } from "@/ui/notice";
import { useSchemaForm } from "@/ui/schema-form";
import { Loaded } from "@/ui/states";
import { ApprovalFacts } from "./approval-facts";
import { Arguments, ToolName } from "./arguments";
import { useReconnect } from "./consent";
import { type Approval, useDecision } from "./decision";
import { WhyItAsks } from "./origins";
import { Person } from "./person";
import { holdApprovals } from "./shifting";

type Wait = Schemas["Wait"];

/** Whatever a run or a call waits for, with the means to answer it in place. `user` is whose it is, if not the viewer's. */
export function Waiting({ waits, user = null }: { waits: Wait[]; user?: string | null }) {
  const { me, mayActFor } = useViewer();
  const unique = new Map(
    waits.map((wait) => [wait.type === "authorization" ? wait.url : `${wait.call_id}/${wait.key}`, wait]),
  );
  return [...unique].map(([key, wait]) => {
    const isForItsUser = wait.type === "input" ? !wait.by_host : wait.type === "approval" && wait.approver !== "team";
    if (isForItsUser && !mayActFor(user)) {
      return (
        <Notice key={key}>
          Waiting for <Person user={user} /> to {wait.type === "input" ? "answer a question" : `approve ${wait.tool}`}.
        </Notice>
      );
    }
    if (wait.type === "approval") return <ApprovalById key={wait.approval_id} id={wait.approval_id ?? ""} />;
    if (wait.by_host) return <Notice key={key}>Waiting for the application to carry out {wait.tool}.</Notice>;
    if (wait.type === "input") return <Question key={key} wait={wait} />;
    if (wait.connection_id) return <Reconnection key={key} id={wait.connection_id} />;
    return <MissingServer key={key} wait={wait} mayConnect={user === null || user === me.user} />;
  });
}

type FrameProps = { icon: LucideIcon; label: string; title: ReactNode; children: ReactNode };

function Frame({ icon: Icon, label, title, children }: FrameProps) {
  return (
    <section aria-label={label} className="card overflow-clip border-warn/35">
      <div className="flex items-start gap-2 bg-warn-soft px-4 py-2.5 font-medium text-[13px] leading-5">
        <Icon aria-hidden className="mt-0.5 size-4 shrink-0 text-warn" />
        <p className="min-w-0">{title}</p>
      </div>
      <div className="grid grid-cols-1 gap-3.5 p-4">{children}</div>
    </section>
  );
}

function ApprovalById({ id }: { id: string }) {
  const query = api.useQuery("get", "/v1/approvals/{id}", { params: { path: { id } } });
  return <Loaded query={query}>{(found) => found.status === "pending" && <Request approval={found} />}</Loaded>;
}

function Request({ approval }: { approval: Approval }) {
  useLayoutEffect(() => holdApprovals, []);
  const title = (
    <>
      Allow <ToolName tool={approval.tool} />?
    </>
  );
  return (
    <Frame icon={Hand} label="Approval" title={title}>
      <ApprovalFacts approval={approval} brief />
      <Arguments values={approval.arguments} />
      <WhyItAsks approval={approval} />
      {useDecision(approval).controls}
    </Frame>
  );
}

function Question({ wait }: { wait: Wait }) {
  const params = { path: { id: wait.call_id ?? "" } };
  const form = useSchemaForm(wait.schema ?? {});
  const answer = useChange({
    mutationFn: async (action: "accept" | "decline") => {
      const content = action === "accept" && !wait.url ? form.read() : undefined;
      await client.POST("/v1/calls/{id}/input", { params, body: { action, content, key: wait.key } });
      await refresh("/v1/calls", "/v1/runs");
    },
    ...inline,
  });
  const asker = wait.tool && !wait.tool.startsWith("deputize.") ? <ToolName tool={wait.tool} /> : "The agent";
  const title = <>{asker} has a question</>;
  return (
    <Frame icon={MessageCircleQuestion} label="Question" title={title}>
      <form
        className="grid grid-cols-1 gap-3.5"
        onSubmit={(event) => {
          event.preventDefault();
          event.stopPropagation();
          answer.mutate("accept");
        }}
      >
        <p className="whitespace-pre-wrap">{wait.prompt}</p>
        {isWebUrl(wait.url) && (
          <a href={wait.url} target="_blank" rel="noreferrer" className="link break-all text-[13px]">
            {wait.url} <ExternalLink aria-hidden className="inline size-3.5" />
          </a>
        )}
        <div className="grid max-w-md grid-cols-1 gap-3.5 empty:hidden">{form.fields}</div>
        <ErrorNotice error={answer.error} />
        <div className="flex gap-2">
          <Button type="submit" variant="primary" busy={answer.isPending && answer.variables === "accept"}>
            {wait.url ? "I have done it" : "Answer"}
          </Button>
          <Button busy={answer.isPending && answer.variables === "decline"} onClick={() => answer.mutate("decline")}>
            Decline
          </Button>
        </div>
      </form>
    </Frame>
  );
}

function MissingServer({ wait, mayConnect }: { wait: Wait; mayConnect: boolean }) {
  return (
    <Frame icon={Plug} label={`Connect ${wait.server}`} title={`The agent needs ${wait.server}`}>
      <p className="text-[13px]">The work goes on once {mayConnect ? "you have" : "its user has"} connected it.</p>
      {mayConnect && isWebUrl(wait.url) && (
        <div>
          <a href={wait.url} target="_blank" rel="noreferrer" className={buttonClass({ variant: "primary" })}>
            Connect {wait.server}
          </a>
        </div>
      )}
    </Frame>
  );
}

function Reconnection({ id }: { id: string }) {
  const { data: connection } = api.useQuery("get", "/v1/connections/{id}", { params: { path: { id } } });
  const reconnect = useReconnect(id);
  const [isReplacing, setReplacing] = useState(false);
  const { me } = useViewer();
  const scopes = connection?.wanted_scopes;
  const usesConsent = !connection || ["oauth", "none"].includes(connection.auth_type);
  const cause = usesConsent ? "It is not signed in to its server. " : "The server refused its credentials. ";
  const noGrant = connection?.shared ? "It is your team's connection. " : cause;
  return (
    <Frame icon={Unplug} label="Reconnection" title={`${connection?.name ?? "A connection"} needs authorizing`}>
      <p className="text-[13px]">
        {scopes?.length ? `The server wants more access: ${scopes.join(", ")}. ` : noGrant}
        The work goes on once{" "}
        {connection?.can_manage === false ? "an admin of your team has connected it" : "it is connected"}.
      </p>
      {connection && (connection.shared ? connection.can_manage : connection.user === me.user) && (
        <div>
          {usesConsent ? (
            <Button variant="primary" busy={reconnect.isPending} onClick={() => reconnect.mutate()}>
              Reconnect
            </Button>
          ) : (
            <Button variant="primary" onClick={() => setReplacing(true)}>
              Replace its credentials
            </Button>
          )}
          {isReplacing && (
            <CredentialsDialog
              connection={connection}
              onReplaced={() => refresh("/v1/connections", "/v1/calls", "/v1/runs")}
              onClose={() => setReplacing(false)}
            />
          )}
        </div>
      )}
    </Frame>
  );
}

import { Link } from "@tanstack/react-router";
import { clsx } from "clsx";
import { Check, Plug } from "lucide-react";
import { type ReactNode, useState } from "react";
import { useChange } from "@/api/change";
import { body, client, inline, refresh, type Schemas } from "@/api/client";
import { useViewer } from "@/api/viewer";
import { AddDialog } from "@/pages/connections/add";
import { ModelNotice, Start } from "@/pages/sessions/start";
import { Button, buttonClass } from "@/ui/button";
import { ErrorNotice } from "@/ui/notice";
import { Page } from "@/ui/page";
import { goToConsent, useReturnUrl } from "@/work/consent";
import { Attention } from "./attention";

type Props = { connection?: Schemas["ConnectionPublic"]; session?: Schemas["SessionPublic"] };

export function FirstRun({ connection, session }: Props) {
  const { app_name, sample_server_url: sample } = useViewer().info;
  const busySession = session?.active_run_id ? session : undefined;
  const current = busySession ? 3 : connection ? 2 : 1;
  const isSample = sample !== null && connection?.url === sample;
  return (
    <Page narrow title={`Welcome to ${app_name}`}>
      <Attention />
      <p className="-mb-3 text-muted">Three steps, and an agent has done a job for you.</p>
      <ol className="card divide-y">
        <Step number={1} current={current} title={sample ? "Connect the sample server" : "Connect a server"}>
          <p>
            {connection
              ? `${connection.name} is connected. Its tokens are sealed, and no agent ever sees them.`
              : sample
                ? "It is a small issue tracker that runs on this machine. You consent on its own page, as you would for a real one."
                : "Pick an MCP server or paste its URL, and consent on its own page."}
          </p>
          {current === 1 && <Connect sample={sample} />}
        </Step>
        <Step number={2} current={current} title="Ask for something">
          <p>The agent reads freely, and you watch each step.</p>
          {current === 2 && (
            <div className="text-ink">
              <Start suggestion={isSample ? "Create an issue about slow search" : undefined} />
            </div>
          )}
        </Step>
        <Step number={3} current={current} title="Approve the write">
          <p>Before it changes anything, the run stops and asks you. It can wait for days.</p>
          {busySession && (
            <Link to={`/sessions/${busySession.id}`} className={clsx(buttonClass({ variant: "primary" }), "w-fit")}>
              Go to the run
            </Link>
          )}
        </Step>
      </ol>
      <ModelNotice />
    </Page>
  );
}

type StepProps = { number: number; current: number; title: string; children: ReactNode };

function Step({ number, current, title, children }: StepProps) {
  return (
    <li aria-current={number === current ? "step" : undefined} className="flex gap-3.5 p-4 sm:p-5">
      <span
        className={clsx(
          "grid size-6 shrink-0 place-items-center rounded-full font-semibold text-xs",
          number < current && "bg-good-soft text-good",
          number === current && "bg-solid text-on-solid",
          number > current && "bg-hover text-muted",
        )}
      >
        {number < current ? <Check role="img" aria-label="Done" className="size-3.5" /> : number}
      </span>
      <div className="min-w-0 flex-1">
        <h2 className="font-semibold leading-6">{title}</h2>
        <div className="mt-0.5 grid grid-cols-1 gap-3 text-muted">{children}</div>
      </div>
    </li>
  );
}

function Connect({ sample }: { sample: string | null }) {
  const [isAdding, setAdding] = useState(false);
  const { user } = useViewer().me;
  const return_url = useReturnUrl();
  const connect = useChange({
    async mutationFn(url: string) {
      // An earlier attempt may have been left at the consent page.
      const mine = await body(client.GET("/v1/connections", { params: { query: { user, limit: 1000 } } }));
      const id = mine.data.find((connection) => connection.url === url)?.id;
      return body(
        id
          ? client.POST("/v1/connections/{id}/authorize", { params: { path: { id } }, body: { return_url } })
          : client.POST("/v1/connections", { body: { name: "tracker", url, return_url } }),
      );
    },
    onSuccess: (connection) => goToConsent(connection) || refresh("/v1/connections"),
    ...inline,
  });
  return (
    <>
      <ErrorNotice error={connect.error} />
      <div className="flex flex-wrap gap-2">
        {sample && (
          <Button variant="primary" icon={Plug} busy={connect.isPending} onClick={() => connect.mutate(sample)}>
            Connect the tracker
          </Button>
        )}
        <Button variant={sample ? "secondary" : "primary"} onClick={() => setAdding(true)}>
          {sample ? "Use my own server" : "Connect a server"}
        </Button>
      </div>
      {isAdding && <AddDialog onClose={() => setAdding(false)} />}
    </>
  );
}

import { Play } from "lucide-react";
import { useRef, useState } from "react";
import { useChange } from "@/api/change";
import { api, body, client, inline, type Schemas } from "@/api/client";
import { duration } from "@/lib/format";
import { unmask } from "@/lib/json";
import { Status } from "@/ui/badge";
import { Button } from "@/ui/button";
import { Dialog } from "@/ui/dialog";
import { ErrorNotice } from "@/ui/notice";
import { useSchemaForm } from "@/ui/schema-form";
import { Outcome, TaskProgress } from "@/work/outcome";
import { Waiting } from "@/work/waiting";
import type { Connection, Tool } from "./types";

/** A call that still waits for a person would stay in the inbox beside the one that replaces it. */
async function withdrawIfWaiting(id: string): Promise<void> {
  const params = { path: { id } };
  const { waiting_on } = await body(client.GET("/v1/calls/{id}", { params }));
  if (waiting_on.length > 0) await client.POST("/v1/calls/{id}/cancel", { params });
}

export function TryDialog({ connection, tool, onClose }: { connection: Connection; tool: Tool; onClose: () => void }) {
  const name = `${connection.name}.${tool.name}`;
  const form = useSchemaForm(tool.input_schema);
  const [isEdited, setEdited] = useState(false);
  const last = useRef<Schemas["CallPublic"]>(null);
  const call = useChange({
    async mutationFn() {
      const request = { tool: name, arguments: form.read(), wait_for_task: false };
      if (last.current && !last.current.finished_at) await withdrawIfWaiting(last.current.id);
      last.current = await body(client.POST("/v1/calls", { body: request }));
      setEdited(false);
      return last.current;
    },
    ...inline,
  });
  return (
    <Dialog
      wide
      unsaved={isEdited && "edits"}
      title={`Try ${name}`}
      description="This is a real call, under the usual rules."
      onClose={onClose}
    >
      {tool.description && <p className="whitespace-pre-wrap text-[13px]">{unmask(tool.description)}</p>}
      <form
        className="grid grid-cols-1 gap-4"
        onChange={() => setEdited(true)}
        onSubmit={(event) => {
          event.preventDefault();
          call.mutate();
        }}
      >
        {form.fields}
        <ErrorNotice error={call.error} />
        <div className="flex items-center justify-between gap-2">
          {form.modes}
          <Button type="submit" variant="primary" icon={Play} busy={call.isPending}>
            Call
          </Button>
        </div>
      </form>
      {call.data && <Result key={call.data.id} first={call.data} />}
    </Dialog>
  );
}

function Result({ first }: { first: Schemas["CallPublic"] }) {
  const init = { params: { path: { id: first.id } } };
  const { data: call = first } = api.useQuery("get", "/v1/calls/{id}", init, {
    enabled: !first.finished_at,
    // No event tells of the end of a call that is in no run.
    refetchInterval: ({ state }) => !state.data?.finished_at && 1000,
  });
  return (
    <section aria-label="Result" className="grid grid-cols-1 gap-3 border-t pt-4">
      <p className="flex items-center gap-2 text-muted text-xs">
        <Status status={call.status} />
        {call.duration_ms !== null && call.finished_at && duration(call.duration_ms)}
        <TaskProgress call={call} />
      </p>
      <Waiting waits={call.waiting_on} />
      <Outcome call={call} />
    </section>
  );
}

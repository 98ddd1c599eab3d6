import { useState } from "react";
import { useChange } from "@/api/change";
import { client, inline, type Schemas } from "@/api/client";
import { count, plural, words } from "@/lib/format";
import type { JsonObject } from "@/lib/json";
import { FormDialog } from "@/ui/dialog";
import { Field, Input } from "@/ui/field";
import { ErrorNotice, Notice, Prose } from "@/ui/notice";
import { Progress } from "@/ui/progress";
import type { Closable } from "../settings/dialogs";
import { objectIn } from "../settings/form";

type Report = Schemas["ScanReport"];

async function* linesOf(stream: ReadableStream<Uint8Array> | null | undefined): AsyncGenerator<string> {
  const reader = stream?.getReader();
  const decoder = new TextDecoder();
  let pending = "";
  for (let read = await reader?.read(); read && !read.done; read = await reader?.read()) {
    const lines = (pending + decoder.decode(read.value, { stream: true })).split("\n");
    pending = lines.pop() ?? "";
    yield* lines;
  }
  if (pending) yield pending;
}

export function useScan(scope: { user?: string; team?: string }) {
  const [progress, setProgress] = useState<Report>();
  const scan = useChange({
    ...inline,
    async mutationFn(body: Schemas["ScanRequest"]) {
      setProgress(undefined);
      const headers = { Accept: "application/x-ndjson" };
      const { data } = await client.POST("/v1/ledger/verify", { body, headers, parseAs: "stream" });
      for await (const line of linesOf(data)) {
        const report: Report = JSON.parse(line);
        if (report.intact !== null) return report;
        setProgress(report);
      }
      throw new Error("The scan was cut off before its verdict. Try again.");
    },
  });
  return { ...scan, progress, start: (checkpoint?: JsonObject[]) => scan.mutate({ ...scope, checkpoint }) };
}

export function Verdict({ scan }: { scan: ReturnType<typeof useScan> }) {
  const { data: report, progress, variables } = scan;
  if (scan.isPending) {
    return (
      <Notice title="Checking every hash and signature">
        {progress && `${count(progress.entries)} of ${count(progress.total)} entries`}
        <Progress
          label="Scan"
          share={progress ? progress.entries / progress.total : 0}
          className="my-1.5 *:bg-chart-1"
        />
      </Notice>
    );
  }
  if (!report) return <ErrorNotice error={scan.error} />;
  if (!report.intact) {
    return (
      <Notice tone="bad" title={`The ledger does not verify: ${words(report.fault?.reason ?? "fault").toLowerCase()}`}>
        <Prose text={report.fault?.detail ?? ""} />
        {report.fault?.chain && (
          <p className="break-all text-xs">
            Chain {report.fault.chain}
            {report.fault.step !== null && `, step ${report.fault.step}`}
          </p>
        )}
      </Notice>
    );
  }
  const whose = [variables?.user, variables?.team].filter(Boolean).join(" in ");
  return (
    <div role="status">
      <Notice tone="good" title={`The ledger${whose && ` of ${whose}`} is intact`}>
        Checked {count(report.entries)} {report.entries === 1 ? "entry" : "entries"} in {plural(report.chains, "chain")}
        .{" "}
        {variables?.checkpoint
          ? `Found ${plural(report.saved_heads, "head")} of your checkpoint in place.`
          : "To show that nothing was cut from the end, verify against a saved checkpoint."}
      </Notice>
    </div>
  );
}

export function CheckpointDialog({ onRead, onClose }: { onRead: (checkpoint: JsonObject[]) => void } & Closable) {
  const [file, setFile] = useState<File>();
  async function read() {
    const closing: JsonObject[] = [];
    for await (const line of linesOf(file?.stream())) {
      const value = objectIn(file?.name ?? "", line);
      if (value?.type === "checkpoint" && value.position === "closing") closing.push(value);
    }
    if (closing.length === 0) throw new Error("That file holds no checkpoint. Choose one that you saved from Export.");
    onRead(closing);
  }
  return (
    <FormDialog
      title="Verify against a checkpoint"
      description="This also shows that nothing recorded before the checkpoint was cut or rewritten."
      action="Verify"
      onSubmit={read}
      onClose={onClose}
    >
      <Field label="Checkpoint" hint="A checkpoint.jsonl, or an earlier export.">
        <Input
          type="file"
          required
          className="content-center file:mr-3 file:font-medium file:text-accent"
          onChange={(event) => setFile(event.target.files?.[0])}
        />
      </Field>
    </FormDialog>
  );
}

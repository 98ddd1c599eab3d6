import { dateTime } from "@/lib/format";
import { Code } from "@/ui/code";
import { Dialog } from "@/ui/dialog";
import { DownloadButton } from "@/ui/download";
import { Facts } from "@/ui/page";
import type { Closable } from "../settings/dialogs";
import { downloadPath } from "../usage/report";

type Props = { user?: string; team?: string; from?: string; to?: string } & Closable;

export function ExportDialog({ user, team, from, to, onClose }: Props) {
  const files = [
    [
      "ledger.jsonl",
      "The entries, between signed checkpoints.",
      downloadPath("/v1/ledger/export", { user, team, from, to }),
    ],
    ["keys.json", "The public keys that signed them.", downloadPath("/v1/ledger/keys", {})],
    [
      "checkpoint.jsonl",
      "Keep it elsewhere, to show later that nothing was cut.",
      downloadPath("/v1/ledger/checkpoint", { user, team }),
    ],
  ] as const;
  return (
    <Dialog
      title="Export the ledger"
      description="An export holds every event of its users and period, so that it can be verified."
      onClose={onClose}
    >
      <Facts
        facts={{
          User: user ?? "All that you may read",
          Team: team,
          From: from ? dateTime(from) : "The first entry",
          Until: to ? dateTime(to) : "Now",
        }}
      />
      <ul className="divide-y rounded-lg border">
        {files.map(([name, purpose, path]) => (
          <li key={name} className="flex items-center gap-3 px-3 py-2.5">
            <p className="min-w-0 flex-1 font-medium text-[13px]">
              {name}
              <span className="block font-normal text-muted text-xs">{purpose}</span>
            </p>
            <DownloadButton file={{ path, name }} aria-label={`Download ${name}`}>
              Download
            </DownloadButton>
          </li>
        ))}
      </ul>
      <p className="-mb-2 text-[13px] text-muted">Anyone can then check it without this service:</p>
      <Code text="deputize ledger verify ledger.jsonl --keys keys.json" />
    </Dialog>
  );
}

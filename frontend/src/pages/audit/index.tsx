import { Link } from "@tanstack/react-router";
import { Download, FileCheck, KeyRound, ScrollText, ShieldCheck } from "lucide-react";
import { client, type Schemas } from "@/api/client";
import { usePaged } from "@/api/paged";
import { useViewer } from "@/api/viewer";
import { useQueryString } from "@/lib/location";
import { Status } from "@/ui/badge";
import { Button } from "@/ui/button";
import { Table } from "@/ui/list";
import { Menu } from "@/ui/menu";
import { Page } from "@/ui/page";
import { Empty } from "@/ui/states";
import { Time } from "@/ui/time";
import { toast } from "@/ui/toast";
import { Person } from "@/work/person";
import { NameFilter } from "@/work/pickers";
import { useDialogs } from "../settings/dialogs";
import { instants, usePeriod } from "../usage/period";
import { Actor } from "./actor";
import { changesOf, factsOf } from "./describe";
import { EntryDialog } from "./entry";
import { ExportDialog } from "./export";
import { Filter } from "./filter";
import { CheckpointDialog, useScan, Verdict } from "./verify";

const COMMON_KINDS = [
  "approval.decided",
  "call.denied",
  "call.intent",
  "call.task_started",
  "call.outcome",
  "key.created",
  "key.revoked",
  "rule.created",
  "rule.deleted",
  "run.finished",
  "run.started",
  "session.erased",
  "tool.changed",
  "user.changed",
  "user.erased",
];

export default function Audit() {
  const { me, isAdmin, isAnyAdmin, isAuditor } = useViewer();
  const seesOthers = isAnyAdmin || isAuditor;
  const [{ kind, tool, work, user, team, actor, entry }, change] = useQueryString();
  const period = usePeriod("all");
  const coverage = { user, team, ...instants(period.days) };
  const query = { ...coverage, kind, tool, actor, [work?.startsWith("sess_") ? "session_id" : "run_id"]: work };
  const list = usePaged("/v1/ledger", { query });
  const scan = useScan({ user, team });
  const dialogs = useDialogs("/v1/ledger");

  const rotate = () =>
    dialogs.confirm({
      title: "Rotate the signing key?",
      description: "New entries get a new key, and the old private key is destroyed. Old entries still verify.",
      action: "Rotate key",
      run: () => client.POST("/v1/ledger/keys").then(() => toast.done("The signing key is rotated.")),
    });
  const compare = () => dialogs.open((onClose) => <CheckpointDialog onRead={scan.start} onClose={onClose} />);
  const clear = (
    <Button
      onClick={() =>
        change(
          Object.fromEntries(
            ["kind", "tool", "work", "user", "team", "actor", "days", "from", "to"].map((name) => [name, undefined]),
          ),
        )
      }
    >
      Clear filters
    </Button>
  );

  return (
    <Page
      title="Audit"
      description={`A signed record of ${seesOthers ? "who did what" : "your own calls, runs and settings"}. It holds digests, never the content.`}
      actions={
        <>
          {period.control}
          <div className="flex gap-2">
            <Button
              icon={Download}
              onClick={() => dialogs.open((onClose) => <ExportDialog {...coverage} onClose={onClose} />)}
            >
              Export
            </Button>
            <Button variant="primary" icon={ShieldCheck} busy={scan.isPending} onClick={() => scan.start()}>
              Verify
            </Button>
            <Menu
              label="More"
              items={[
                { label: "Verify against a checkpoint", icon: FileCheck, onSelect: compare },
                isAdmin && { label: "Rotate the signing key", icon: KeyRound, onSelect: rotate },
              ]}
            />
          </div>
        </>
      }
    >
      <Verdict scan={scan} />
      <search aria-label="Ledger" className="-mb-3 grid grid-cols-2 gap-2 sm:grid-cols-3 xl:grid-cols-6">
        <Filter
          name="kind"
          label="Event"
          suggestions={[...new Set([...COMMON_KINDS, ...list.rows.map((row) => row.kind)])].sort()}
        />
        <Filter name="tool" label="Tool" suggestions={[...new Set(list.rows.flatMap((row) => row.tool ?? []))]} />
        <Filter name="work" label="Run or session" />
        {seesOthers && <NameFilter kind="user" />}
        {seesOthers && <NameFilter kind="user" name="actor" label="Done by" />}
        {(isAdmin || (isAuditor && !me.team)) && <NameFilter kind="team" />}
      </search>
      <Table
        list={list}
        label="Ledger entries"
        empty={
          Object.values(query).some(Boolean) ? (
            <Empty icon={ScrollText} title="No entry matches" action={clear}>
              A filter takes a whole name, such as call.denied or tracker.create_issue.
            </Empty>
          ) : (
            <Empty icon={ScrollText} title="Nothing is recorded yet">
              Connect a server or start a run. Every call, decision and change appears here.
            </Empty>
          )
        }
        columns={[
          { header: "Event", wraps: true, cell: (row) => <Event entry={row} /> },
          { header: "Outcome", width: "w-40", optional: true, cell: outcome },
          seesOthers && {
            header: "For",
            width: "w-32 xl:w-40",
            optional: true,
            cell: (row) => (row.user ? <Person user={row.user} /> : <span className="text-muted">–</span>),
          },
          { header: "By", width: "w-32 xl:w-40", optional: true, cell: (row) => <Actor entry={row} /> },
          { header: "When", width: "w-28", right: true, cell: (row) => <Time at={row.time} /> },
        ]}
      />
      {entry && <EntryDialog id={entry} onClose={() => change({ entry: undefined })} />}
      {dialogs.shown}
    </Page>
  );
}

function Event({ entry }: { entry: Schemas["EntryPublic"] }) {
  const changes = changesOf(entry);
  const detail = entry.tool ?? (changes && `Changed ${changes}`);
  return (
    <>
      <Link
        to="."
        search={(old: object) => ({ ...old, entry: entry.id })}
        replace
        resetScroll={false}
        className="row-link"
      >
        {entry.kind}
      </Link>
      {detail && <p className="text-muted text-xs">{detail}</p>}
    </>
  );
}

function outcome(entry: Schemas["EntryPublic"]) {
  const { status, decision, effect } = factsOf(entry);
  const said = status ?? decision ?? effect;
  return typeof said === "string" && <Status status={said} />;
}

import { Mail as MailIcon } from "lucide-react";
import { useState } from "react";
import type { Schemas } from "@/api/client";
import { usePaged } from "@/api/paged";
import { useViewer } from "@/api/viewer";
import { words } from "@/lib/format";
import { Status } from "@/ui/badge";
import { Table } from "@/ui/list";
import { Section } from "@/ui/page";
import { Empty } from "@/ui/states";
import { Segments } from "@/ui/tabs";
import { Time } from "@/ui/time";
import { NONE, Titled } from "./columns";

const STATUSES = ["all", "pending", "sent", "failed"] as const;
const SUBJECTS: Record<string, string> = { apr: "Approval", call: "Question", conn: "Reconnection", inv: "Invitation" };

const about = ({ subject_ids: ids }: Schemas["MailPublic"]) =>
  ids.length === 1 ? SUBJECTS[ids[0]?.split("_")[0] ?? ""] : `${ids.length} requests`;

export function Mail() {
  const { isAdmin } = useViewer();
  const [status, setStatus] = useState<(typeof STATUSES)[number]>("all");
  const list = usePaged("/v1/mail", { query: { status: status === "all" ? undefined : status } });
  const options = STATUSES.map((value) => ({ value, label: words(value) }));
  return (
    <Section
      title="Mail"
      description="What people were told in the last seven days, and why any of it failed."
      actions={<Segments label="Status" value={status} options={options} onChange={setStatus} />}
    >
      <Table
        list={list}
        label="Mail"
        empty={
          <Empty icon={MailIcon} title={status === "all" ? "No mail yet" : `No ${status} mail`}>
            Users who have an email are told what waits for them, once the operator has set up mail.
          </Empty>
        }
        columns={[
          {
            header: "To",
            cell: (row) => (
              <>
                <Titled title={row.email}>{about(row)}</Titled>
                {row.error && <p className="whitespace-normal text-bad text-xs">{row.error}</p>}
              </>
            ),
          },
          isAdmin && { header: "Team", width: "w-40", optional: true, cell: ({ team }) => team ?? NONE },
          { header: "Status", width: "w-28", cell: (row) => <Status status={row.status} /> },
          { header: "When", width: "w-28", optional: true, right: true, cell: (row) => <Time at={row.created_at} /> },
        ]}
      />
    </Section>
  );
}

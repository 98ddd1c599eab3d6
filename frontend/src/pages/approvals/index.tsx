import { Link } from "@tanstack/react-router";
import { useRows } from "@/api/paged";
import { plural } from "@/lib/format";
import { useSubpath } from "@/lib/location";
import { Badge } from "@/ui/badge";
import { buttonClass } from "@/ui/button";
import { Notice } from "@/ui/notice";
import { Page } from "@/ui/page";
import { Tabs } from "@/ui/tabs";
import { ApprovalPage } from "./approval";
import { History, isRecent, UnknownOutcomes } from "./history";
import { Inbox } from "./inbox";

export default function Approvals() {
  const [tab, id] = useSubpath();
  return tab === undefined || tab === "history" || tab === "unknown" ? (
    <Lists tab={tab} />
  ) : (
    <ApprovalPage key={id} id={id ?? tab} />
  );
}

function Lists({ tab }: { tab?: string }) {
  const unknown = useRows("/v1/calls", { query: { status: "unknown" } }, 99, { refetchInterval: 30_000 });
  const recent = unknown?.filter(isRecent).length ?? 0;
  const review = (
    <Link to="/approvals/unknown" className={buttonClass({ size: "sm" })}>
      Review
    </Link>
  );
  return (
    <Page title="Approvals" description="Calls that wait for a person. Nothing is sent until it is approved.">
      <Tabs
        label="Approvals"
        tabs={[
          { to: "/approvals", label: "Waiting", isCurrent: tab === undefined },
          { to: "/approvals/history", label: "History", isCurrent: tab === "history" },
          {
            to: "/approvals/unknown",
            label: <>Unknown outcomes {recent > 0 && <Badge tone="bad">{recent}</Badge>}</>,
            isCurrent: tab === "unknown",
          },
        ]}
      />
      {tab === undefined && recent > 0 && (
        <Notice tone="bad" action={review}>
          {plural(recent, "call")} in the last week got no result, and may have run.
        </Notice>
      )}
      {tab === "history" ? <History /> : tab === "unknown" ? <UnknownOutcomes /> : <Inbox />}
    </Page>
  );
}

import { Link } from "@tanstack/react-router";
import { usePaged } from "@/api/paged";
import { useViewer } from "@/api/viewer";
import { buttonClass } from "@/ui/button";
import { List } from "@/ui/list";
import { Section } from "@/ui/page";
import { type Quota, QuotaRow } from "./quota";

function usageOf({ level, user, team, used_by }: Quota) {
  if (level.endsWith("user")) return { user: used_by ?? user ?? undefined };
  return { team: used_by ?? team ?? undefined };
}

/** Whom each quota has stopped. Shows nothing while that is nobody. */
export function ReachedQuotas() {
  const list = usePaged("/v1/quotas/reached", {}, { refetchInterval: 30_000 });
  const advice = useViewer().isTeamAdmin
    ? "Raise the quota. If the operator set it, ask them to."
    : "Raise the quota, or give that user or team one of their own.";
  if (list.rows.length === 0 && !list.error) return null;
  return (
    <Section title="Stopped now" description={advice}>
      <List list={list} label="Reached quotas" empty={null} rowKey={({ id, used_by }) => `${id} ${used_by}`}>
        {(quota) => (
          <QuotaRow quota={quota}>
            <Link to="/usage" search={usageOf(quota)} className={buttonClass({ size: "sm" })}>
              Usage
            </Link>
          </QuotaRow>
        )}
      </List>
    </Section>
  );
}

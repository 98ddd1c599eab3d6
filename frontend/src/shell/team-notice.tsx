import { Link, useLocation } from "@tanstack/react-router";
import { api } from "@/api/client";
import { useViewer } from "@/api/viewer";
import { buttonClass } from "@/ui/button";
import { Notice } from "@/ui/notice";

/** Asks a team's admin to reconnect, on every page: the work that waits for it may all be other people's. */
export function TeamConnectionNotice() {
  const { me, isTeamAdmin } = useViewer();
  const params = { query: { team: me.team, shared: true, limit: 1000 } };
  const { data } = api.useQuery("get", "/v1/connections", { params }, { enabled: isTeamAdmin });
  const found = data?.data.find(
    ({ status, wanted_scopes }) => status === "needs_authorization" || (status === "connected" && wanted_scopes),
  );
  const to = `/connections/${found?.id}`;
  const isThere = useLocation({ select: ({ pathname }) => pathname.endsWith(to) });
  if (!found || isThere) return null;
  const open = (
    <Link to={to} className={buttonClass({ size: "sm" })}>
      Open {found.name}
    </Link>
  );
  return (
    <div className="mx-auto max-w-6xl px-4 pt-4 md:px-8">
      <Notice tone="warn" title={`${found.name} needs reconnecting`} action={open}>
        Your team's calls to it wait until an admin does.
      </Notice>
    </div>
  );
}

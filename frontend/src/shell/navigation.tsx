import { Link } from "@tanstack/react-router";
import {
  BookOpen,
  Bot,
  ChartColumn,
  ChevronsUpDown,
  House,
  Inbox,
  LogOut,
  MessagesSquare,
  Monitor,
  Moon,
  Plug,
  ScrollText,
  Settings,
  Sun,
  Waypoints,
} from "lucide-react";
import { api } from "@/api/client";
import { useViewer } from "@/api/viewer";
import { words } from "@/lib/format";
import { basePath } from "@/lib/location";
import { Menu } from "@/ui/menu";
import { usePersonLabel } from "@/work/person";
import mark from "./mark.svg";
import { applyTheme } from "./theme";

const GROUPS = [
  [
    { to: "/", label: "Home", icon: House },
    { to: "/sessions", label: "Sessions", icon: MessagesSquare },
    { to: "/approvals", label: "Approvals", icon: Inbox },
  ],
  [
    { to: "/connections", label: "Connections", icon: Plug },
    { to: "/agents", label: "Agents", icon: Bot },
    { to: "/gateway", label: "Gateway", icon: Waypoints },
  ],
  [
    { to: "/usage", label: "Usage", icon: ChartColumn },
    { to: "/audit", label: "Audit", icon: ScrollText },
    { to: "/settings", label: "Settings", icon: Settings },
  ],
];
export const FOR_AUDITORS = ["/usage", "/audit", "/settings", "/calls"];
const ITEM =
  "flex h-8 items-center gap-2.5 rounded-md px-2 font-medium text-[13px] text-muted hover:bg-hover hover:text-ink " +
  "aria-[current=page]:bg-hover aria-[current=page]:text-ink max-md:h-10";

export function Brand() {
  return (
    <span className="flex min-w-0 items-center gap-2 font-semibold">
      <img src={mark} alt="" className="size-6" />
      <span className="truncate">{useViewer().info.app_name}</span>
    </span>
  );
}

export function Navigation({ onLeave }: { onLeave?: () => void }) {
  const { isAuditor } = useViewer();
  const groups = isAuditor ? [GROUPS.flat().filter(({ to }) => FOR_AUDITORS.includes(to))] : GROUPS;
  return (
    <div className="flex h-full flex-col gap-4 overflow-y-auto p-3">
      <div className="px-1.5 pt-1.5">
        <Brand />
      </div>
      <nav aria-label="Main" className="grid gap-4">
        {groups.map((group, at) => (
          <div key={at} className="grid gap-0.5">
            {group.map(({ to, label, icon: Icon }) => (
              <Link key={to} to={to} onClick={onLeave} className={ITEM}>
                <Icon aria-hidden className="size-4" />
                {label}
                {to === "/approvals" && <WaitingCount />}
              </Link>
            ))}
          </div>
        ))}
      </nav>
      <div className="mt-auto grid grid-cols-1 gap-1">
        <a href={`${basePath}/docs`} className={ITEM}>
          <BookOpen aria-hidden className="size-4" />
          API reference
        </a>
        <Account />
      </div>
    </div>
  );
}

export function WaitingLink() {
  if (useViewer().isAuditor) return null;
  return (
    <Link to="/approvals" className="ml-auto flex h-10 items-center gap-1.5 px-2.5 text-muted">
      <Inbox aria-hidden className="size-4" />
      <span className="sr-only">Approvals</span>
      <WaitingCount />
    </Link>
  );
}

function WaitingCount() {
  // Events tell of one's own approvals at once. Those of other people are found by asking again.
  const params = { query: { status: "pending", limit: 99 } } as const;
  const { data } = api.useQuery("get", "/v1/approvals", { params }, { refetchInterval: 10_000 });
  if (!data?.data.length) return null;
  return (
    <span className="ml-auto min-w-5 rounded-full bg-solid px-1.5 text-center font-medium text-on-solid text-xs leading-5">
      {data.data.length}
      {data.next_cursor && "+"}
      <span className="sr-only"> waiting</span>
    </span>
  );
}

function Account() {
  const { me } = useViewer();
  const signOut = api.useMutation("post", "/v1/logout", {
    onSuccess() {
      sessionStorage.clear();
      location.assign(`${basePath}/sign-in`);
    },
  });
  const name = usePersonLabel(me.user) || "Admin";
  return (
    <Menu
      label="Account"
      items={[
        { label: "Light theme", icon: Sun, onSelect: () => applyTheme("light") },
        { label: "Dark theme", icon: Moon, onSelect: () => applyTheme("dark") },
        { label: "System theme", icon: Monitor, onSelect: () => applyTheme("system") },
        { label: "Sign out", icon: LogOut, onSelect: () => signOut.mutate({}) },
      ]}
      trigger={
        <button type="button" className="flex items-center gap-2 rounded-md p-1.5 text-left hover:bg-hover">
          <span
            aria-hidden
            className="grid size-7 shrink-0 place-items-center rounded-full bg-accent-soft font-semibold text-accent text-xs uppercase"
          >
            {[...name][0]}
          </span>
          <span className="min-w-0 flex-1 leading-4">
            <span className="sr-only">Account: </span>
            <span className="block truncate font-medium text-[13px]">{name}</span>
            <span className="block truncate text-muted text-xs">
              {words(me.role)}
              {me.team && ` · ${me.team}`}
            </span>
          </span>
          <ChevronsUpDown aria-hidden className="size-3.5 text-muted" />
        </button>
      }
    />
  );
}

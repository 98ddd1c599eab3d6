import { Link, useNavigate } from "@tanstack/react-router";
import { UserPlus, Users as UsersIcon } from "lucide-react";
import { api, client, refresh, type Schemas } from "@/api/client";
import { usePaged } from "@/api/paged";
import { useViewer } from "@/api/viewer";
import { words } from "@/lib/format";
import { useQueryString } from "@/lib/location";
import { personLabel } from "@/lib/names";
import { outcomeOf, roleName } from "@/lib/roles";
import { Status } from "@/ui/badge";
import { Button } from "@/ui/button";
import { Table } from "@/ui/list";
import { Section } from "@/ui/page";
import { Empty } from "@/ui/states";
import { Time } from "@/ui/time";
import { Person } from "@/work/person";
import { NameFilter } from "@/work/pickers";
import { menuColumn, NONE, Titled } from "./columns";
import { useDialogs } from "./dialogs";
import { EraseDialog, InviteDialog, type User, UserDialog } from "./user-dialogs";

const statusOf = ({ erasing, disabled, team_disabled }: User) =>
  erasing ? "erasing" : disabled ? "disabled" : team_disabled ? "suspended" : "active";
const isOperators = ({ role, role_set_by }: User) =>
  role === "admin" || (role === "auditor" && role_set_by === "operator");

export function Users({ inTeam }: { inTeam?: string }) {
  const { me, isAdmin } = useViewer();
  const navigate = useNavigate();
  const [{ user, team }] = useQueryString();
  const list = usePaged("/v1/users", { query: { user, team: inTeam ?? team } });
  const dialogs = useDialogs();
  const change = api.useMutation("patch", "/v1/users/{id}", { onSuccess: () => refresh("/v1/users") });

  const reveal = ({ email, url, mailed, resulting_role }: Schemas["InvitationCreated"]) =>
    dialogs.reveal(
      mailed ? `This link is being mailed to ${email}` : `Send this link to ${email}`,
      `It is shown only now. Whoever opens it first gets the account, with the role ${roleName(resulting_role)}.`,
      url,
    );
  const invite = (
    <Button
      variant="primary"
      icon={UserPlus}
      onClick={() => dialogs.open((onClose) => <InviteDialog team={inTeam} onMade={reveal} onClose={onClose} />)}
    >
      Invite
    </Button>
  );
  function actions(row: User) {
    const mayChange = !row.erasing && (isAdmin || !isOperators(row));
    const isOther = row.id !== me.id && mayChange;
    return [
      mayChange && {
        label: "Edit",
        onSelect: () => dialogs.open((onClose) => <UserDialog user={row} onClose={onClose} />),
      },
      { label: "See usage", onSelect: () => navigate({ to: "/usage", search: { user: row.user } }) },
      { label: "See audit trail", onSelect: () => navigate({ to: "/audit", search: { user: row.user } }) },
      isOther && {
        label: row.disabled ? "Enable" : "Disable",
        onSelect: () => change.mutate({ params: { path: { id: row.id } }, body: { disabled: !row.disabled } }),
      },
      isOther && {
        label: "Erase",
        danger: true,
        onSelect: () => dialogs.open((onClose) => <EraseDialog user={row} onClose={onClose} />),
      },
    ];
  }

  return (
    <>
      <Invitations team={inTeam} />
      <Section
        title="Users"
        description="Your application's users appear on their first request. Invite people who sign in here."
        actions={invite}
      >
        <search aria-label="Users" className="flex max-w-lg gap-2">
          <NameFilter kind="user" />
          {isAdmin && !inTeam && <NameFilter kind="team" />}
        </search>
        <Table
          list={list}
          label="Users"
          empty={
            <Empty icon={UsersIcon} title="No user matches">
              Choose someone from the list, or clear the filters.
            </Empty>
          }
          columns={[
            {
              header: "User",
              cell: (row) => (
                <Titled title={personLabel(row.user, row.display_name)}>
                  {[words(row.role), row.display_name && row.user, row.id === me.id && "You"]
                    .filter(Boolean)
                    .join(" · ")}
                </Titled>
              ),
            },
            isAdmin &&
              !inTeam && {
                header: "Team",
                optional: true,
                cell: ({ team }) =>
                  team ? (
                    <Link to="." search={{ team }} className="hover:underline">
                      {team}
                    </Link>
                  ) : (
                    NONE
                  ),
              },
            { header: "Email", optional: true, cell: ({ email }) => email ?? NONE },
            { header: "Status", width: "w-28", cell: (row) => <Status status={statusOf(row)} /> },
            { header: "Added", width: "w-28", optional: true, cell: (row) => <Time at={row.created_at} /> },
            menuColumn((row) => row.user ?? row.id, actions),
          ]}
        />
        {dialogs.shown}
      </Section>
    </>
  );
}

/** Takes no room while nobody is invited. */
function Invitations({ team }: { team?: string }) {
  const { isAdmin } = useViewer();
  const list = usePaged("/v1/invitations", { query: { team } });
  const dialogs = useDialogs("/v1/invitations");
  if (list.rows.length === 0 && !list.error) return null;
  const withdraw = ({ id, email }: Schemas["InvitationPublic"]) =>
    dialogs.confirm({
      title: `Withdraw the invitation of ${email}?`,
      description: "Its link stops working.",
      action: "Withdraw",
      run: () => client.DELETE("/v1/invitations/{id}", { params: { path: { id } } }),
    });
  return (
    <Section title="Open invitations">
      <Table
        list={list}
        label="Open invitations"
        empty={null}
        columns={[
          {
            header: "Email",
            cell: (row) => (
              <>
                <Titled title={row.email} />
                <p className="text-muted text-xs">{outcomeOf(row)}</p>
              </>
            ),
            wraps: true,
          },
          {
            header: "Signs in as",
            width: "w-44",
            optional: true,
            cell: ({ user, current_role }) => (current_role ? <Person user={user} /> : "A new user"),
          },
          isAdmin && { header: "Team", width: "w-36", optional: true, cell: (row) => row.resulting_team ?? NONE },
          { header: "Expires", width: "w-44", optional: true, cell: (row) => <Time at={row.expires_at} /> },
          menuColumn<Schemas["InvitationPublic"]>(
            ({ email }) => email,
            (row) => [{ label: "Withdraw", danger: true, onSelect: () => withdraw(row) }],
          ),
        ]}
      />
      {dialogs.shown}
    </Section>
  );
}

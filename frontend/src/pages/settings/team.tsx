import { Link } from "@tanstack/react-router";
import { api, refresh } from "@/api/client";
import { useViewer } from "@/api/viewer";
import { count } from "@/lib/format";
import { Status } from "@/ui/badge";
import { Button, buttonClass } from "@/ui/button";
import { Menu } from "@/ui/menu";
import { Notice } from "@/ui/notice";
import { Facts, Page, Section } from "@/ui/page";
import { Loaded } from "@/ui/states";
import { Time } from "@/ui/time";
import { useDialogs } from "./dialogs";
import { EraseTeamDialog, SuspendDialog, statusOf, type Team } from "./team-dialogs";
import { Users } from "./users";

const VIEWS = { "/usage": "Usage", "/runs": "Runs", "/audit": "Audit trail" };

function Views({ team }: { team?: string }) {
  return Object.entries(VIEWS).map(([to, label]) => (
    <Link key={to} to={to} search={{ team }} className={buttonClass()}>
      {label}
    </Link>
  ));
}

/** What a team admin sees of their team. Only the operator suspends or erases it. */
export function OwnTeam() {
  const { me } = useViewer();
  const query = api.useQuery("get", "/v1/teams/{team}", { params: { path: { team: me.team ?? "" } } });
  return (
    <Section title="Your team" description="To suspend or erase it, ask whoever runs this service." actions={<Views />}>
      <Loaded query={query}>
        {({ id, team, members, created_at }) => (
          <div className="card p-4">
            <Facts
              facts={{ Name: team, Id: <code>{id}</code>, Members: count(members), Added: <Time at={created_at} /> }}
            />
          </div>
        )}
      </Loaded>
    </Section>
  );
}

export function TeamPage({ id }: { id: string }) {
  const params = { path: { team: id } };
  const query = api.useQuery("get", "/v1/teams/{team}", { params });
  const change = api.useMutation("patch", "/v1/teams/{team}", { onSuccess: () => refresh("/v1/teams", "/v1/users") });
  const dialogs = useDialogs();
  const team = query.data;

  const resume = () => change.mutate({ params, body: { disabled: false } });
  const changes = (team: Team) => [
    !team.disabled && {
      label: "Suspend",
      onSelect: () => dialogs.open((onClose) => <SuspendDialog team={team} onClose={onClose} />),
    },
    {
      label: "Erase",
      danger: true,
      onSelect: () => dialogs.open((onClose) => <EraseTeamDialog team={team} onClose={onClose} />),
    },
  ];

  return (
    <Page
      title={team?.team ?? "Team"}
      back={{ to: "/settings/teams", label: "Teams" }}
      badge={team && <Status status={statusOf(team)} />}
      actions={
        team && (
          <>
            <Views team={team.team} />
            {!team.erasing && <Menu label="More" items={changes(team)} />}
          </>
        )
      }
    >
      <Loaded query={query}>
        {({ team, members, created_at, disabled, erasing }) => (
          <>
            {erasing && (
              <Notice tone="warn" title="This team is being erased">
                Nobody can use it. It leaves the list when all of its data is gone.
              </Notice>
            )}
            {disabled && !erasing && (
              <Notice
                tone="warn"
                title="This team is suspended"
                action={
                  <Button size="sm" busy={change.isPending} onClick={resume}>
                    Resume
                  </Button>
                }
              >
                Its users, keys and clients are refused. Its runs wait, and go on when you resume it.
              </Notice>
            )}
            <div className="card p-4">
              <Facts facts={{ Id: <code>{id}</code>, Members: count(members), Added: <Time at={created_at} /> }} />
            </div>
            <Users inTeam={team} />
          </>
        )}
      </Loaded>
      {dialogs.shown}
    </Page>
  );
}

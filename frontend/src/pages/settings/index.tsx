import { useViewer } from "@/api/viewer";
import { words } from "@/lib/format";
import { useSubpath } from "@/lib/location";
import { Notice } from "@/ui/notice";
import { Page } from "@/ui/page";
import { Tabs } from "@/ui/tabs";
import { Account } from "./account";
import { Keys } from "./keys";
import { Mail } from "./mail";
import { ModelKeys } from "./model-keys";
import { Quotas } from "./quotas";
import { Rules } from "./rules";
import { Servers } from "./servers";
import { OwnTeam, TeamPage } from "./team";
import { Teams } from "./teams";
import { Users } from "./users";
import { WebhookPage } from "./webhook";
import { Webhooks } from "./webhooks";

const PARTS = [
  { name: "keys", Part: Keys },
  { name: "rules", Part: Rules },
  { name: "users", Part: Users, isForAdmins: true },
  { name: "team", Part: OwnTeam, isForTeamAdmins: true },
  { name: "teams", Part: Teams, isForOperator: true },
  { name: "servers", Part: Servers, isForAdmins: true },
  { name: "quotas", Part: Quotas, isForAdmins: true },
  { name: "models", Part: ModelKeys, isForAdmins: true },
  { name: "webhooks", Part: Webhooks, isForAdmins: true },
  { name: "mail", Part: Mail, isForAdmins: true },
  { name: "account", Part: Account },
];

export default function Settings() {
  const { isAdmin, isTeamAdmin, isAnyAdmin, isAuditor } = useViewer();
  const parts = PARTS.filter(({ name, isForAdmins, isForOperator, isForTeamAdmins }) => {
    if (isAuditor) return name === "account";
    return isForOperator ? isAdmin : isForTeamAdmins ? isTeamAdmin : isAnyAdmin || !isForAdmins;
  });
  const [current = parts[0]?.name, id] = useSubpath();
  const Part = parts.find(({ name }) => name === current)?.Part;
  if (Part === Webhooks && id) return <WebhookPage key={id} id={id} />;
  if (Part === Teams && id) return <TeamPage key={id} id={id} />;
  const tabs = parts.map(({ name }) => ({ to: `/settings/${name}`, label: words(name), isCurrent: name === current }));
  return (
    <Page title="Settings">
      <Tabs label="Settings" tabs={tabs} />
      {Part ? <Part /> : <Notice>There is no such page of settings for your role. Choose one above.</Notice>}
    </Page>
  );
}

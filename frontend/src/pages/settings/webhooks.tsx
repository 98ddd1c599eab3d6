import { Link } from "@tanstack/react-router";
import { Plus, Webhook as WebhookIcon } from "lucide-react";
import { usePaged } from "@/api/paged";
import { useViewer } from "@/api/viewer";
import { Status } from "@/ui/badge";
import { Button } from "@/ui/button";
import { Table } from "@/ui/list";
import { Section } from "@/ui/page";
import { Empty } from "@/ui/states";
import { Titled } from "./columns";
import { useDialogs } from "./dialogs";
import { eventsOf, SECRET_ADVICE, statusOf, WebhookDialog } from "./webhook-dialog";

export function Webhooks() {
  const { isAdmin } = useViewer();
  const list = usePaged("/v1/webhooks");
  const dialogs = useDialogs();
  const reveal = (secret: string) => dialogs.reveal("Copy the signing secret", SECRET_ADVICE, secret);
  const add = (
    <Button
      variant="primary"
      icon={Plus}
      onClick={() => dialogs.open((onClose) => <WebhookDialog onMade={reveal} onClose={onClose} />)}
    >
      New webhook
    </Button>
  );
  return (
    <Section
      title="Webhooks"
      description="Signed events for your application, or messages for Slack. What fails is retried."
      actions={list.rows.length > 0 && add}
    >
      <Table
        list={list}
        label="Webhooks"
        empty={
          <Empty icon={WebhookIcon} title="No webhooks yet" action={add}>
            Add your endpoint to hear when a run ends, an approval waits or a quota fills.
          </Empty>
        }
        columns={[
          {
            header: "Endpoint",
            cell: ({ id, url, description }) => (
              <Titled
                title={
                  <Link to={`/settings/webhooks/${id}`} className="row-link">
                    {url}
                  </Link>
                }
              >
                {description}
              </Titled>
            ),
          },
          { header: "Events", width: "w-64", optional: true, cell: eventsOf },
          isAdmin && {
            header: "Team",
            width: "w-40",
            optional: true,
            cell: ({ team, set_by }) => (set_by === "team" ? `${team} (its own)` : (team ?? "All")),
          },
          {
            header: "Status",
            width: "w-28",
            cell: (webhook) => <Status status={statusOf(webhook)} />,
          },
        ]}
      />
      {dialogs.shown}
    </Section>
  );
}

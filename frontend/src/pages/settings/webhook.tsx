import { useNavigate } from "@tanstack/react-router";
import { Send } from "lucide-react";
import { api, body, client, refresh } from "@/api/client";
import { plain } from "@/lib/errors";
import { Status } from "@/ui/badge";
import { Button } from "@/ui/button";
import { FormDialog } from "@/ui/dialog";
import { Field, Select } from "@/ui/field";
import { Menu } from "@/ui/menu";
import { Notice } from "@/ui/notice";
import { Facts, Page } from "@/ui/page";
import { Loaded } from "@/ui/states";
import { Time } from "@/ui/time";
import { Deliveries } from "./deliveries";
import { type Closable, useDialogs } from "./dialogs";
import { useForm } from "./form";
import { eventsOf, SECRET_ADVICE, statusOf, WebhookDialog } from "./webhook-dialog";

export function WebhookPage({ id }: { id: string }) {
  const params = { path: { id } };
  const navigate = useNavigate();
  const query = api.useQuery("get", "/v1/webhooks/{id}", { params }, { refetchInterval: 5000 });
  const onSuccess = () => refresh("/v1/webhooks");
  const test = api.useMutation("post", "/v1/webhooks/{id}/test", { onSuccess });
  const change = api.useMutation("patch", "/v1/webhooks/{id}", { onSuccess });
  const dialogs = useDialogs("/v1/webhooks");
  const webhook = query.data;

  const toggle = () => change.mutate({ params, body: { disabled: !webhook?.disabled } });
  const reveal = (secret: string) => dialogs.reveal("Copy the new secret", SECRET_ADVICE, secret);
  const remove = () =>
    dialogs.confirm({
      title: "Delete this webhook?",
      description: "Its deliveries are deleted too, sent or not.",
      action: "Delete",
      run: () =>
        client
          .DELETE("/v1/webhooks/{id}", { params })
          .then(() => navigate({ to: "/settings/webhooks", replace: true })),
    });

  return (
    <Page
      title={webhook?.description || "Webhook"}
      back={{ to: "/settings/webhooks", label: "Webhooks" }}
      badge={webhook && <Status status={statusOf(webhook)} />}
      actions={
        webhook && (
          <>
            {!webhook.disabled && (
              <Button icon={Send} busy={test.isPending} onClick={() => test.mutate({ params })}>
                Send a test
              </Button>
            )}
            <Menu
              label="More"
              items={[
                {
                  label: "Edit",
                  onSelect: () => dialogs.open((onClose) => <WebhookDialog webhook={webhook} onClose={onClose} />),
                },
                {
                  label: "Rotate the secret",
                  onSelect: () => dialogs.open((onClose) => <RotateDialog id={id} onMade={reveal} onClose={onClose} />),
                },
                { label: webhook.disabled ? "Enable" : "Disable", onSelect: toggle },
                { label: "Delete", danger: true, onSelect: remove },
              ]}
            />
          </>
        )
      }
    >
      <Loaded query={query}>
        {({ url, format, types, team, disabled, disabled_reason, old_secret_expires_at: overlapEnd }) => (
          <>
            {disabled && (
              <Notice
                tone="warn"
                title="Nothing is being sent"
                action={
                  <Button size="sm" onClick={toggle}>
                    Enable
                  </Button>
                }
              >
                {plain(disabled_reason ?? "")}
              </Notice>
            )}
            <div className="card p-4">
              <Facts
                facts={{
                  URL: url,
                  Format: format === "slack" ? "Slack messages" : "Signed JSON",
                  Events: eventsOf({ types, format }),
                  Team: team ?? "All",
                  "Old secret ends": overlapEnd && <Time at={overlapEnd} />,
                }}
              />
            </div>
            <Deliveries id={id} />
          </>
        )}
      </Loaded>
      {dialogs.shown}
    </Page>
  );
}

function RotateDialog({ id, onMade, onClose }: { id: string; onMade: (secret: string) => void } & Closable) {
  const { values, text } = useForm({ hours: "24" });
  async function rotate() {
    const request = { params: { path: { id } }, body: { overlap_seconds: Number(values.hours) * 3600 } };
    onMade((await body(client.POST("/v1/webhooks/{id}/rotate-secret", request))).secret);
    await refresh("/v1/webhooks");
  }
  return (
    <FormDialog title="Rotate the secret" action="Rotate" onSubmit={rotate} onClose={onClose}>
      <Field label="End the old secret" hint="Until then, each request is signed with both.">
        <Select {...text("hours")}>
          <option value="0">Now</option>
          <option value="1">In an hour</option>
          <option value="24">In a day</option>
        </Select>
      </Field>
    </FormDialog>
  );
}

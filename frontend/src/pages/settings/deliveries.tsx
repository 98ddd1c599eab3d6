import { RotateCw, Send } from "lucide-react";
import { useState } from "react";
import { api, inline, refresh, type Schemas } from "@/api/client";
import { usePaged } from "@/api/paged";
import { dateTime, duration, words } from "@/lib/format";
import { Status } from "@/ui/badge";
import { Button } from "@/ui/button";
import { Json } from "@/ui/code";
import { Dialog } from "@/ui/dialog";
import { Table } from "@/ui/list";
import { ErrorNotice } from "@/ui/notice";
import { Section } from "@/ui/page";
import { Empty, Loaded } from "@/ui/states";
import { Segments } from "@/ui/tabs";
import { Time } from "@/ui/time";
import { NONE } from "./columns";
import { type Closable, useDialogs } from "./dialogs";

const STATUSES = ["all", "pending", "delivered", "failed"] as const;
const POLL_MS = 2000;

const replyOf = ({ status_code, error }: Schemas["DeliveryAttempt"]) => (status_code ? `HTTP ${status_code}` : error);

const stateOf = ({ status, attempts }: Pick<Schemas["DeliveryPublic"], "status" | "attempts">) =>
  status === "pending" && attempts.at(-1)?.error ? "retrying" : status;

export function Deliveries({ id }: { id: string }) {
  const [status, setStatus] = useState<(typeof STATUSES)[number]>("all");
  const [isLong, setLong] = useState(false);
  // Retries go on for days, so Failed has those that are still being tried.
  const query = status === "all" ? {} : status === "failed" ? { failing: true } : { status };
  const params = { path: { id }, query };
  // Asking again fetches every page that is loaded, so only the first is kept current.
  const list = usePaged("/v1/webhooks/{id}/deliveries", params, { refetchInterval: !isLong && POLL_MS });
  if (isLong !== list.rows.length > 100) setLong(!isLong);
  const dialogs = useDialogs();
  const options = STATUSES.map((value) => ({ value, label: words(value) }));
  return (
    <Section
      title="Deliveries"
      actions={<Segments label="Status" value={status} options={options} onChange={setStatus} />}
    >
      <Table
        list={list}
        label="Deliveries"
        empty={
          <Empty icon={Send} title={status === "all" ? "No deliveries yet" : `No ${status} deliveries`}>
            Send a test to see how your endpoint answers.
          </Empty>
        }
        columns={[
          {
            header: "Event",
            cell: (row) => (
              <button
                type="button"
                className="row-link"
                onClick={() =>
                  dialogs.open((onClose) => <DeliveryDialog id={id} deliveryId={row.id} onClose={onClose} />)
                }
              >
                {row.type}
              </button>
            ),
          },
          { header: "Status", width: "w-32", cell: (row) => <Status status={stateOf(row)} /> },
          {
            header: "Last reply",
            optional: true,
            wraps: true,
            cell: ({ attempts }) => attempts.slice(-1).map(replyOf)[0] ?? NONE,
          },
          { header: "When", width: "w-28", optional: true, right: true, cell: (row) => <Time at={row.created_at} /> },
        ]}
      />
      {dialogs.shown}
    </Section>
  );
}

function DeliveryDialog({ id, deliveryId, onClose }: { id: string; deliveryId: string } & Closable) {
  const params = { path: { id, delivery_id: deliveryId } };
  const query = api.useQuery(
    "get",
    "/v1/webhooks/{id}/deliveries/{delivery_id}",
    { params },
    {
      refetchInterval: ({ state }) => state.data?.status === "pending" && POLL_MS,
    },
  );
  const resend = api.useMutation("post", "/v1/webhooks/{id}/deliveries/{delivery_id}/resend", {
    ...inline,
    onSuccess: () => refresh("/v1/webhooks"),
  });
  return (
    <Dialog wide title={query.data?.type ?? "Delivery"} onClose={onClose}>
      <Loaded query={query}>
        {({ status, next_attempt_at, attempts, event }) => (
          <>
            <div className="flex flex-wrap items-center gap-3 text-[13px] text-muted">
              <Status status={stateOf({ status, attempts })} />
              {next_attempt_at && (
                <span>
                  Next attempt <Time at={next_attempt_at} />
                </span>
              )}
              <Button
                icon={RotateCw}
                className="ml-auto text-ink"
                busy={resend.isPending}
                onClick={() => resend.mutate({ params })}
              >
                Send again
              </Button>
            </div>
            <ErrorNotice error={resend.error} />
            {attempts.length > 0 && (
              <ol aria-label="Attempts" className="divide-y rounded-lg border text-[13px]">
                {attempts.map((attempt, at) => (
                  <li key={at} className="px-3 py-2">
                    <p className="flex flex-wrap justify-between gap-x-4">
                      <span className={attempt.error ? "min-w-0 text-bad" : "text-good"}>{replyOf(attempt)}</span>
                      <span className="text-muted">
                        {dateTime(attempt.at)} · {duration(attempt.duration_ms)}
                      </span>
                    </p>
                    {attempt.response && (
                      <pre className="mt-1 whitespace-pre-wrap text-muted text-xs">{attempt.response}</pre>
                    )}
                  </li>
                ))}
              </ol>
            )}
            <Json value={event} />
          </>
        )}
      </Loaded>
    </Dialog>
  );
}

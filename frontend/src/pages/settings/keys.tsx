import { KeyRound, Plus } from "lucide-react";
import { body, client, refresh, type Schemas } from "@/api/client";
import { usePaged } from "@/api/paged";
import { useViewer } from "@/api/viewer";
import { Status } from "@/ui/badge";
import { Button } from "@/ui/button";
import { FormDialog } from "@/ui/dialog";
import { Checkbox, Field, Input, Select } from "@/ui/field";
import { Table } from "@/ui/list";
import { Section } from "@/ui/page";
import { Empty } from "@/ui/states";
import { Time } from "@/ui/time";
import { Person } from "@/work/person";
import { TeamPicker } from "@/work/pickers";
import { menuColumn, NONE, Titled } from "./columns";
import { type Closable, useDialogs } from "./dialogs";
import { orNull, toggled, useForm } from "./form";

type Key = Schemas["KeyPublic"];
type Scope = NonNullable<Schemas["KeyCreate"]["scopes"]>[number];

const SCOPES: [Scope, string][] = [
  ["tools", "List and call tools, and use the gateway."],
  ["runs", "Start and manage runs, sessions and agents."],
  ["runs:read", "Only read runs, sessions and agents."],
  ["connections", "Make and end connections."],
  ["usage", "Read your usage and ledger."],
  ["approvals", "Approve calls and write rules. Never give this to an agent."],
];
const KINDS = {
  user: ["Your own", "Acts as you, within its scopes."],
  act_as_only: ["Service, for users only", "For your backend. It acts as the user whom it names, and is no admin."],
  admin: ["Service, admin", "Manages everything, and acts as any user."],
  team_admin: ["Service, team admin", "Manages one team, and acts as any of its users."],
  auditor: ["Service, auditor", "Reads the ledger and usage, and changes nothing."],
} as const;

const isExpired = ({ expires_at }: Key) => expires_at !== null && Date.parse(expires_at) <= Date.now();
const statusOf = (key: Key) => (key.revoked_at ? "revoked" : isExpired(key) ? "expired" : "active");
const access = ({ kind, role, scopes }: Key) =>
  kind === "user" ? scopes.join(", ") : KINDS[(role ?? "act_as_only") as keyof typeof KINDS][0];

export function Keys() {
  const { isAnyAdmin } = useViewer();
  const list = usePaged("/v1/keys");
  const dialogs = useDialogs("/v1/keys");
  const reveal = (key: string) =>
    dialogs.reveal("Copy your key", "It is shown only now. Send it as a bearer token.", key);
  const add = (
    <Button
      variant="primary"
      icon={Plus}
      onClick={() => dialogs.open((onClose) => <KeyDialog onMade={reveal} onClose={onClose} />)}
    >
      New key
    </Button>
  );
  const revoke = ({ id, name }: Key) =>
    dialogs.confirm({
      title: `Revoke ${name}?`,
      description:
        "It stops working now, and so do the tokens, login links, sessions and team keys that it made. Their unfinished runs and calls are cancelled.",
      action: "Revoke",
      run: () => client.DELETE("/v1/keys/{id}", { params: { path: { id } } }),
    });
  return (
    <Section
      title="API keys"
      description="For code, the terminal and MCP clients."
      actions={list.rows.length > 0 && add}
    >
      <Table
        list={list}
        label="API keys"
        empty={
          <Empty icon={KeyRound} title="No keys yet" action={add}>
            Make one for each program that calls the API, so that each can be revoked alone.
          </Empty>
        }
        columns={[
          { header: "Name", cell: ({ name, hint }) => <Titled title={name}>{hint && <code>{hint}</code>}</Titled> },
          isAnyAdmin && {
            header: "Owner",
            optional: true,
            cell: ({ user, team }) => (user ? <Person user={user} /> : team ? `Team ${team}` : NONE),
          },
          { header: "Access", optional: true, cell: (key) => <span title={access(key)}>{access(key)}</span> },
          { header: "Status", width: "w-28", cell: (key) => <Status status={statusOf(key)} /> },
          {
            header: "Expires",
            width: "w-28",
            optional: true,
            cell: ({ expires_at }) => (expires_at ? <Time at={expires_at} /> : "Never"),
          },
          menuColumn<Key>(
            ({ name }) => name,
            (key) => [statusOf(key) === "active" && { label: "Revoke", danger: true, onSelect: () => revoke(key) }],
          ),
        ]}
      />
      {dialogs.shown}
    </Section>
  );
}

function KeyDialog({ onMade, onClose }: { onMade: (key: string) => void } & Closable) {
  const { isAdmin, isAnyAdmin } = useViewer();
  const { values, set, text, pick } = useForm({
    name: "",
    kind: "user" as keyof typeof KINDS,
    team: "",
    days: "",
    scopes: ["tools", "runs", "connections", "usage"] as Scope[],
  });
  const choosesTeam = isAdmin && values.kind !== "user" && values.kind !== "admin";
  async function create() {
    const { name, kind, days, scopes } = values;
    const rights = kind === "user" ? { scopes } : kind === "act_as_only" ? { act_as_only: true } : { role: kind };
    if (kind === "user" && scopes.length === 0)
      throw new Error("A key with no scope can do nothing. Choose at least one.");
    const fields = {
      name,
      kind: kind === "user" ? kind : ("service" as const),
      team: choosesTeam ? orNull(values.team) : null,
      expires_in: Number(days) * 86_400 || null,
    };
    const made = await body(client.POST("/v1/keys", { body: { ...fields, ...rights } }));
    await refresh("/v1/keys");
    onMade(made.key);
  }
  return (
    <FormDialog title="New key" action="Make key" onSubmit={create} onClose={onClose}>
      <Field label="Name" hint="Say what uses it.">
        <Input required {...text("name")} />
      </Field>
      {isAnyAdmin && (
        <Field label="Kind" hint={KINDS[values.kind][1]}>
          <Select {...text("kind")}>
            {Object.entries(KINDS)
              .filter(([kind]) => isAdmin || kind !== "admin")
              .map(([kind, [label]]) => (
                <option key={kind} value={kind}>
                  {label}
                </option>
              ))}
          </Select>
        </Field>
      )}
      {choosesTeam && (
        <Field label="Team" hint="With a team, the key reaches nothing of any other.">
          <TeamPicker required={values.kind === "team_admin"} {...pick("team")} />
        </Field>
      )}
      {values.kind === "user" && (
        <fieldset className="grid gap-2">
          <legend className="mb-2 font-medium text-[13px]">Scopes</legend>
          {SCOPES.map(([scope, hint]) => (
            <Checkbox
              key={scope}
              label={scope}
              hint={hint}
              checked={values.scopes.includes(scope)}
              onChange={() => set("scopes", toggled(values.scopes, scope))}
            />
          ))}
        </fieldset>
      )}
      <Field label="Expires">
        <Select {...text("days")}>
          <option value="">Never</option>
          {[7, 30, 90, 365].map((days) => (
            <option key={days} value={days}>
              In {days} days
            </option>
          ))}
        </Select>
      </Field>
    </FormDialog>
  );
}

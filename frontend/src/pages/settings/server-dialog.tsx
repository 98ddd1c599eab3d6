import { body, client, refresh, type Schemas } from "@/api/client";
import { useViewer } from "@/api/viewer";
import { edited } from "@/lib/edits";
import { sentenceFor } from "@/lib/errors";
import { FormDialog } from "@/ui/dialog";
import { Checkbox, Field, Input, Select, Textarea } from "@/ui/field";
import { Segments } from "@/ui/tabs";
import { toast } from "@/ui/toast";
import { TeamsPicker } from "@/work/pickers";
import { useApiDocument } from "./api-document";
import type { Closable } from "./dialogs";
import { objectIn, orNull, toggled, useForm } from "./form";
import { type Patterns, patternsToSave } from "./operation-patterns";
import { Operations } from "./operations";

export type Server = Schemas["ServerPublic"];
type Auth = NonNullable<Schemas["ServerUpdate"]["auth"]>;

const KINDS: Record<Auth, string> = {
  auto: "Find out",
  oauth: "Each user consents (OAuth)",
  client_credentials: "One OAuth client for all users",
  bearer: "A token",
  basic: "A user name and password",
  headers: "Headers",
  none: "None",
};
const DECLARED: Record<string, string> = {
  oauth: "The document says that it takes OAuth. Unless you give a client below, users may need their own.",
  bearer: "The document says that it takes a key. Each user gives their own, unless you give one in Headers.",
  headers: "The document says that it takes several keys. Each user gives their own, unless you give them in Headers.",
  basic: "The document says that it takes a user name and a password.",
  client_credentials: "The document says that it takes client credentials. Give them below, or each user must.",
  none: "The document names no sign-in. If the API takes a token, choose that.",
};
const signInOf = ({ auth, declared }: Schemas["ApiPreview"]) =>
  DECLARED[auth !== "auto" ? auth : declared.issuer || declared.token_endpoint ? "oauth" : "none"];
const SERVER_KINDS = [
  { value: "mcp", label: "MCP server" },
  { value: "rest", label: "REST API" },
];
const HEADER = "headers.";

/** The parameters that name this server, and not another of the same name. */
export const paramsOf = ({ name, team }: Server) => ({ path: { name }, query: { team: team ?? undefined } });

function headersIn(text: string): Record<string, string> {
  const lines = text.split("\n").filter((line) => line.trim());
  return Object.fromEntries(
    lines.map((line, at) => {
      const colon = line.indexOf(":");
      if (colon < 1) throw new Error(`Line ${at + 1} of “Headers” must look like “Name: value”.`);
      return [line.slice(0, colon).trim(), line.slice(colon + 1).trim()];
    }),
  );
}

const nulls = (names: string[]) => Object.fromEntries(names.map((name) => [name, null]));

/** A server shows most of its fields under `settings`, so that is what a change to one of them expects. */
function serverEdit(server: Server, fields: Schemas["ServerUpdate"]): Schemas["ServerUpdate"] {
  const { expected, ...changes } = edited({ ...server, auth: "auto", client_id: null, ...server.settings }, fields);
  const own = Object.entries(expected).filter(([name]) => name in server);
  const inSettings = own.length < Object.keys(expected).length;
  return { ...changes, expected: { ...Object.fromEntries(own), ...(inSettings && { settings: server.settings }) } };
}

export function ServerDialog({ server, onClose }: { server?: Server } & Closable) {
  const { isAdmin } = useViewer();
  const {
    auth = "auto",
    client_id = "",
    scopes: _,
    openapi: __,
    operations = null,
    ...others
  } = server?.settings ?? {};
  const secrets = server?.secrets ?? [];
  const { values, set, text, tick } = useForm({
    kind: server?.transport === "rest" ? "rest" : "mcp",
    name: "",
    operations: operations as Patterns,
    url: server?.url ?? "",
    title: server?.title ?? "",
    description: server?.description ?? "",
    isForAll: !server?.teams,
    teams: server?.teams ?? [],
    auth: auth as string,
    headers: "",
    clientId: client_id as string,
    clientSecret: "",
    scopes: server?.scopes?.join(" ") ?? "",
    others: Object.keys(others).length ? JSON.stringify(others, null, 2) : "",
    removed: [] as string[],
  });
  const isRest = values.kind === "rest";
  const document = useApiDocument(server, values.url);
  const api = isRest ? document.preview.data : undefined;
  const choosesTeams = isAdmin && !server?.team;
  const hasMoved = server && values.url.trim().split("?")[0] !== server.url?.split("?")[0];

  async function save() {
    const headers = headersIn(values.headers);
    const fields = {
      url: orNull(values.url),
      title: orNull(values.title) ?? (server ? null : api?.title || null),
      ...(isRest && { operations: patternsToSave(values.operations) }),
      description: orNull(values.description),
      auth: values.auth as Auth,
      client_id: orNull(values.clientId),
      scopes: orNull(values.scopes)?.split(/[\s,]+/) ?? null,
      ...(values.clientSecret.trim() && { client_secret: values.clientSecret.trim() }),
      ...(choosesTeams && { teams: values.isForAll ? null : values.teams }),
      ...objectIn("Other fields", values.others),
    };
    const openapi = isRest ? document.toSave() : undefined;
    const isHeader = (name: string) => name.startsWith(HEADER);
    const cleared = nulls([...Object.keys(others), ...values.removed.filter((name) => !isHeader(name))]);
    const clearedHeaders = nulls(values.removed.filter(isHeader).map((name) => name.slice(HEADER.length)));
    const { warnings } = await body(
      server
        ? client.PATCH("/v1/servers/{name}", {
            params: paramsOf(server),
            body: {
              ...serverEdit(server, { ...cleared, ...fields }),
              openapi,
              headers: { ...clearedHeaders, ...headers },
            },
          })
        : client.POST("/v1/servers", { body: { ...fields, name: values.name, openapi, headers } }),
    );
    for (const warning of warnings) toast.error(sentenceFor(warning));
    await refresh("/v1/servers");
  }

  return (
    <FormDialog
      title={server ? `Edit ${server.name}` : "New server"}
      wide={isRest}
      action="Save server"
      onSubmit={save}
      onClose={onClose}
    >
      {!server && (
        <Segments label="Kind" value={values.kind} options={SERVER_KINDS} onChange={(kind) => set("kind", kind)} />
      )}
      {isRest && document.fields}
      {isRest && (
        <Operations
          preview={document.preview}
          patterns={values.operations}
          onChange={(next) => set("operations", next)}
        />
      )}
      <div className="grid gap-4 sm:grid-cols-2">
        {!server && (
          <Field label="Name" hint="Rules use it, so it cannot change.">
            <Input required maxLength={64} placeholder="crm" {...text("name")} />
          </Field>
        )}
        <Field label="Title" hint="Optional. What users see." className={server && "col-span-full"}>
          <Input placeholder={server ? undefined : api?.title} {...text("title")} />
        </Field>
      </div>
      <Field
        label={isRest ? "Base URL" : "URL"}
        hint={
          hasMoved
            ? "At another address it is another server: users connect again, and you give its secrets again."
            : isRest &&
              !server &&
              (api && !api.url
                ? "The document does not say where its API is."
                : "Optional. By default, the one in the document.")
        }
      >
        <Input
          type="url"
          required={!isRest}
          placeholder={isRest ? (api?.url ?? undefined) : "https://mcp.example.com/mcp"}
          {...text("url")}
        />
      </Field>
      <Field label="Description" hint="Optional.">
        <Input {...text("description")} />
      </Field>
      {choosesTeams && <Checkbox label="Everyone may use it" {...tick("isForAll")} />}
      {choosesTeams && !values.isForAll && (
        <Field label="Teams" hint="A team that you take off loses it at once.">
          <TeamsPicker value={values.teams} onChange={(teams) => set("teams", teams)} />
        </Field>
      )}
      <Field label="Authentication" hint={!server && api && values.auth === "auto" && signInOf(api)}>
        <Select {...text("auth")}>
          {Object.entries(KINDS).map(([kind, label]) => (
            <option key={kind} value={kind}>
              {label}
            </option>
          ))}
        </Select>
      </Field>
      <Field label="Headers" hint="Optional, one on each line. They are sent for every user, and never shown again.">
        <Textarea className="font-mono" spellCheck={false} placeholder="Authorization: Bearer …" {...text("headers")} />
      </Field>
      {secrets.length > 0 && (
        <fieldset aria-label="Stored secrets" className="grid gap-2 rounded-lg border p-3">
          {secrets.map((name) => (
            <Checkbox
              key={name}
              label={name.startsWith(HEADER) ? `Keep the header ${name.slice(HEADER.length)}` : `Keep ${name}`}
              checked={!values.removed.includes(name)}
              onChange={() => set("removed", toggled(values.removed, name))}
            />
          ))}
        </fieldset>
      )}
      <details open={Boolean(client_id)}>
        <summary className="w-fit font-medium text-[13px]">OAuth client and other fields</summary>
        <div className="mt-3 grid grid-cols-1 gap-4">
          <div className="grid gap-4 sm:grid-cols-2">
            <Field label="Client ID">
              <Input {...text("clientId")} />
            </Field>
            <Field label="Client secret">
              <Input type="password" autoComplete="new-password" {...text("clientSecret")} />
            </Field>
          </div>
          <Field label="Scopes" hint="In place of those that the server suggests.">
            <Input {...text("scopes")} />
          </Field>
          <Field label="Other fields" hint='As JSON, such as {"issuer": "https://login.example.com"}.'>
            <Textarea className="font-mono" spellCheck={false} {...text("others")} />
          </Field>
        </div>
      </details>
    </FormDialog>
  );
}

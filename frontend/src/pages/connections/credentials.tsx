import { useState } from "react";
import { api, client, refresh, type Schemas } from "@/api/client";
import { FormDialog } from "@/ui/dialog";
import { Field, Input, Select } from "@/ui/field";
import { goToConsent, useReturnUrl } from "@/work/consent";
import type { Connection } from "./types";

type Server = Schemas["ServerPublic"];
type Credentials = Pick<Schemas["ConnectionCreate"], "auth" | "variables">;

const METHODS = {
  auto: "Find out automatically",
  bearer: "API key",
  basic: "User name and password",
  headers: "A header",
  oauth: "OAuth, with my own client",
  client_credentials: "Client credentials",
};
type Method = keyof typeof METHODS;

/** Whether each user must type something to connect this server. */
export const takesCredentials = (server: Server) =>
  ["bearer", "basic", "headers", "client_credentials"].includes(server.auth);

/** The fields that a server's sign-in needs, and what they amount to. */
export function useCredentials(server: Server | undefined, initial: Method = "auto") {
  const [chosen, setChosen] = useState(initial);
  const [typed, setTyped] = useState(new Map<string, string>());
  const method = server && takesCredentials(server) ? (server.auth as Method) : chosen;
  const keyNames = server?.key_names ?? [];
  // What was typed for one server must not be sent to the next that is picked.
  const keyOf = (name: string) => `${server?.name}/${method}/${name}`;
  const value = (name: string) => typed.get(keyOf(name)) ?? "";

  const input = (name: string, label: string, { secret = false, required = true, hint = "" } = {}) => (
    <Field key={name} label={label} hint={hint || (!required && "Optional.")}>
      <Input
        type={secret ? "password" : "text"}
        autoComplete={secret ? "new-password" : "off"}
        required={required}
        value={value(name)}
        onChange={(event) => setTyped(new Map(typed).set(keyOf(name), event.target.value))}
      />
    </Field>
  );

  if (server?.transport === "stdio") {
    const filled = server.variables.filter(({ name }) => value(name));
    return {
      credentials: { variables: Object.fromEntries(filled.map(({ name }) => [name, value(name)])) } as Credentials,
      fields: server.variables.map(({ name, required, description }) =>
        input(name, name, { secret: true, required, hint: description ?? "" }),
      ),
    };
  }

  function auth(): Credentials["auth"] {
    if (method === "auto") return undefined;
    if (method === "bearer") return { type: method, token: value("token") };
    if (method === "basic") return { type: method, username: value("username"), password: value("password") };
    if (method === "headers" && keyNames.length > 0)
      return { type: method, headers: Object.fromEntries(keyNames.map((name) => [name, value(name)])) };
    if (method === "headers") return { type: method, headers: { [value("header").trim()]: value("token") } };
    const scopes = value("scopes").match(/\S+/g) ?? undefined;
    return { type: method, client_id: value("id"), client_secret: value("secret") || undefined, scopes };
  }

  const fields = (
    <>
      {(!server || server.auth === "auto") && (
        <Field label="Sign-in">
          <Select value={method} onChange={(event) => setChosen(event.target.value as Method)}>
            {Object.entries(METHODS).map(([name, label]) => (
              <option key={name} value={name}>
                {label}
              </option>
            ))}
          </Select>
        </Field>
      )}
      {method === "bearer" && input("token", "API key", { secret: true, hint: "Sealed, and never shown again." })}
      {method === "basic" && [
        input("username", "User name"),
        input("password", "Password", { secret: true, required: false, hint: "Or an API token. Some APIs take none." }),
      ]}
      {method === "headers" &&
        (keyNames.length > 0
          ? keyNames.map((name) => input(name, name, { secret: true }))
          : [input("header", "Header name"), input("token", "Header value", { secret: true })])}
      {(method === "oauth" || method === "client_credentials") && [
        input("id", "Client ID"),
        input("secret", "Client secret", { secret: true, required: method !== "oauth" }),
        input("scopes", "Scopes", { required: false, hint: "Optional, with spaces between them." }),
      ]}
    </>
  );
  return { credentials: { auth: auth() } as Credentials, fields };
}

type DialogProps = { connection: Connection; onReplaced?: () => Promise<void>; onClose: () => void };

export function CredentialsDialog({ connection, onReplaced = () => refresh("/v1/connections"), onClose }: DialogProps) {
  const { id, name, auth_type } = connection;
  const query = { team: connection.team ?? undefined, connectable: !connection.team };
  const server = api
    .useQuery("get", "/v1/servers", { params: { query } })
    .data?.data.find((listed) => listed.name === connection.server);
  const { credentials, fields } = useCredentials(server, auth_type in METHODS ? (auth_type as Method) : "bearer");
  const return_url = useReturnUrl();
  async function replace() {
    const body = { ...credentials, return_url };
    const { data } = await client.PATCH("/v1/connections/{id}", { params: { path: { id } }, body });
    if (!data || !goToConsent(data)) await onReplaced();
  }
  return (
    <FormDialog
      title={`Replace the credentials of ${name}`}
      description={server?.transport === "rest" ? undefined : "The new ones are tried before they replace the old."}
      action="Replace"
      onSubmit={replace}
      onClose={onClose}
    >
      {fields}
    </FormDialog>
  );
}

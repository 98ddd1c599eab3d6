import { useNavigate } from "@tanstack/react-router";
import { useState } from "react";
import { ApiError, api, body, client, refresh, type Schemas } from "@/api/client";
import { useViewer } from "@/api/viewer";
import { FormDialog } from "@/ui/dialog";
import { Field, Input } from "@/ui/field";
import { ErrorNotice } from "@/ui/notice";
import { Failed } from "@/ui/states";
import { goToConsent, useReturnUrl } from "@/work/consent";
import { useCredentials } from "./credentials";
import { Diagnosis, type DiagnosisProps } from "./diagnosis";
import { nameFor, slug } from "./names";

export type Choice = {
  title: string;
  about: string;
  name: string;
  url?: string;
  server?: Schemas["ServerPublic"];
  /** The kind of credentials that `url` is known to take. */
  method?: "bearer" | "basic";
  note?: string | null;
};

const BY_URL: Choice = { title: "Another server", about: "Paste its URL.", name: "" };
const NOT_THE_SERVERS_FAULT = ["invalid_request", "name_taken", "too_many_connections"];
/** Their sentence says all there is to do. A diagnosis would list each address where OAuth was looked for. */
const WANTS_A_KEY = ["credentials_required", "oauth_metadata_not_found"];

export const targetOf = ({ server, url }: Choice) => (server ? { server: server.name } : { url });

export function useListedChoices() {
  const sample = useViewer().info.sample_server_url;
  const servers = api.useQuery("get", "/v1/servers", { params: { query: { connectable: true } } });
  const listed = servers.data?.data.filter(({ shadowed }) => !shadowed) ?? [];
  const choices: Choice[] = listed.map((server) => ({
    title: server.title ?? server.name,
    about: server.description ?? server.url ?? "Runs on the service's machine.",
    name: slug(server.name),
    server,
  }));
  if (sample && !listed.some(({ url }) => url === sample)) {
    choices.unshift({ title: "Sample Tracker", about: "The demo's issue tracker.", name: "tracker", url: sample });
  }
  return { servers, choices };
}

/** Makes a connection, and leaves for the provider's consent page or for the connection's own. */
export function useConnect() {
  const return_url = useReturnUrl();
  const navigate = useNavigate();
  return async (fields: Schemas["ConnectionCreate"]) => {
    const made = await body(client.POST("/v1/connections", { body: { return_url, ...fields } }));
    if (goToConsent(made)) return;
    void refresh("/v1/connections");
    await navigate({ to: `/connections/${made.id}` });
  };
}

function diagnosisOf(error: unknown, choice: Choice, authType?: string): DiagnosisProps | null {
  const isServersFault = error instanceof ApiError && ![...NOT_THE_SERVERS_FAULT, ...WANTS_A_KEY].includes(error.code);
  if (!isServersFault || choice.server?.transport === "stdio") return null;
  return { target: targetOf(choice), authType, said: error.message };
}

type Props = {
  shared?: boolean;
  /** The server, if it is chosen already. */
  only?: Choice;
  /** Why connecting it with no form failed. */
  firstError?: Error;
  onClose: () => void;
};

export function AddDialog({ shared = false, only, firstError, onClose }: Props) {
  const { servers, choices: listed } = useListedChoices();
  const choices = only ? [only] : [...listed, BY_URL];
  const [choice, setChoice] = useState(only ?? BY_URL);
  const [url, setUrl] = useState("");
  const [typedName, setName] = useState<string | null>(null);
  const [earlierError, setEarlierError] = useState(firstError);
  const [failed, setFailed] = useState(() => diagnosisOf(firstError, choice));
  const { credentials, fields } = useCredentials(choice.server, only?.method);
  const send = useConnect();
  const name = typedName ?? (choice.name || nameFor(url));
  const prefix = shared && !name.startsWith("team-") ? "team-" : "";

  async function connect() {
    const chosen = { url: url.trim(), ...choice };
    setEarlierError(undefined);
    setFailed(null);
    try {
      await send({ name, shared, ...targetOf(chosen), ...credentials });
    } catch (error) {
      setFailed(diagnosisOf(error, chosen, credentials.auth?.type));
      throw error;
    }
  }

  return (
    <FormDialog
      title={shared ? "Connect a server for the team" : `Connect ${only?.title ?? "a server"}`}
      description={shared ? "Every member can act as the account that you connect." : only?.note}
      action="Connect"
      onSubmit={connect}
      onClose={onClose}
    >
      <Failed error={servers.error} retry={servers.refetch} />
      <ErrorNotice error={earlierError} />
      {choices.length > 1 && (
        <div role="radiogroup" aria-label="Server" className="-m-1 grid max-h-64 grid-cols-2 gap-2 overflow-y-auto p-1">
          {choices.map((each, at) => (
            <label
              key={at}
              className="relative rounded-lg border border-line-strong p-3 outline-accent hover:bg-canvas has-checked:border-accent has-checked:bg-accent-soft has-focus-visible:outline-2"
            >
              <input
                type="radio"
                name="server"
                checked={each.title === choice.title && each.name === choice.name}
                onChange={() => setChoice(each)}
                className="absolute inset-0 size-full cursor-pointer opacity-0"
              />
              <span className="block truncate font-medium text-[13px]">{each.title}</span>
              <span className="line-clamp-2 text-muted text-xs">{each.about}</span>
            </label>
          ))}
        </div>
      )}
      {choice === BY_URL && (
        <Field label="URL">
          <Input
            type="url"
            required
            placeholder="https://mcp.example.com/mcp"
            value={url}
            onChange={(event) => setUrl(event.target.value)}
          />
        </Field>
      )}
      <Field label="Name" hint={`Its tools will be called ${prefix}${name || "name"}.TOOL.`}>
        <Input required maxLength={64} value={name} onChange={(event) => setName(event.target.value.toLowerCase())} />
      </Field>
      {(only || !choice.url) && fields}
      {failed && <Diagnosis {...failed} />}
    </FormDialog>
  );
}

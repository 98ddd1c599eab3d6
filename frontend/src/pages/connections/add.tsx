import { useNavigate } from "@tanstack/react-router";
import { useState } from "react";
import { ApiError, api, body, client, refresh, type Schemas } from "@/api/client";
import { useViewer } from "@/api/viewer";
import { FormDialog } from "@/ui/dialog";
import { Field, Input } from "@/ui/field";
import { Failed } from "@/ui/states";
import { goToConsent, useReturnUrl } from "@/work/consent";
import { useCredentials } from "./credentials";
import { Diagnosis, type DiagnosisProps } from "./diagnosis";
import { nameFor, slug } from "./names";

/** Their sentence says all there is to do. A diagnosis would list each address where OAuth was looked for. */
const WANTS_A_KEY = ["credentials_required", "oauth_metadata_not_found"];

type Choice = { title: string; about: string; name: string; url?: string; server?: Schemas["ServerPublic"] };

const BY_URL: Choice = { title: "Another server", about: "Paste its URL.", name: "" };
const NOT_THE_SERVERS_FAULT = ["invalid_request", "name_taken", "too_many_connections"];

function useChoices(servers: Schemas["ServerPublic"][] = []): Choice[] {
  const sample = useViewer().info.sample_server_url;
  const listed: Choice[] = servers.map((server) => ({
    title: server.title ?? server.name,
    about: server.description ?? server.url ?? "Runs on the service's machine.",
    name: slug(server.name),
    server,
  }));
  if (sample && !servers.some(({ url }) => url === sample)) {
    listed.unshift({ title: "Sample Tracker", about: "The demo's issue tracker.", name: "tracker", url: sample });
  }
  return [...listed, BY_URL];
}

export function AddDialog({ shared = false, onClose }: { shared?: boolean; onClose: () => void }) {
  const servers = api.useQuery("get", "/v1/servers", { params: { query: { connectable: true } } });
  const choices = useChoices(servers.data?.data);
  const [choice, setChoice] = useState(BY_URL);
  const [url, setUrl] = useState("");
  const [typedName, setName] = useState<string | null>(null);
  const [failed, setFailed] = useState<DiagnosisProps | null>(null);
  const { credentials, fields } = useCredentials(choice.server);
  const return_url = useReturnUrl();
  const navigate = useNavigate();
  const name = typedName ?? (choice.name || nameFor(url));
  const prefix = shared && !name.startsWith("team-") ? "team-" : "";

  async function connect() {
    const target = choice.server ? { server: choice.server.name } : { url: choice.url ?? url.trim() };
    setFailed(null);
    try {
      const made = await body(
        client.POST("/v1/connections", { body: { name, shared, return_url, ...target, ...credentials } }),
      );
      if (goToConsent(made)) return;
      void refresh("/v1/connections");
      await navigate({ to: `/connections/${made.id}` });
    } catch (error) {
      const hasAddress = choice.server?.transport !== "stdio";
      if (hasAddress && error instanceof ApiError && ![...NOT_THE_SERVERS_FAULT, ...WANTS_A_KEY].includes(error.code))
        setFailed({ target, authType: credentials.auth?.type, said: error.message });
      throw error;
    }
  }

  return (
    <FormDialog
      title={shared ? "Connect a server for the team" : "Connect a server"}
      description={shared ? "Every member can act as the account that you connect." : undefined}
      action="Connect"
      onSubmit={connect}
      onClose={onClose}
    >
      <Failed error={servers.error} retry={servers.refetch} />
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
      {!choice.url && fields}
      {failed && <Diagnosis {...failed} />}
    </FormDialog>
  );
}

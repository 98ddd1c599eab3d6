import { CircleCheck, CircleX, TriangleAlert } from "lucide-react";
import { api, type Schemas } from "@/api/client";
import { plain } from "@/lib/errors";
import { Loaded } from "@/ui/states";

const STEPS = {
  address: "Address",
  document: "OpenAPI document",
  handshake: "MCP handshake",
  resource_metadata: "The server's OAuth metadata",
  provider_metadata: "The provider's metadata",
  pkce: "PKCE",
  client: "OAuth client",
};
const MARKS = {
  ok: <CircleCheck role="img" aria-label="Passed" className="size-4 text-good" />,
  warning: <TriangleAlert role="img" aria-label="Warning" className="size-4 text-warn" />,
  failed: <CircleX role="img" aria-label="Failed" className="size-4 text-bad" />,
};

const BEFORE_OAUTH = ["address", "handshake"];

export type DiagnosisProps = { target: Schemas["Inspect"]; team?: string; authType?: string; said?: string };

/** Each step of connecting, up to the one that fails. What the page has `said` already is not repeated. */
export function Diagnosis({ target, team, authType, said }: DiagnosisProps) {
  const usesKey = authType === "bearer" || authType === "basic" || authType === "headers";
  const options = { gcTime: 0, refetchOnWindowFocus: false };
  return (
    <Loaded query={api.useQuery("post", "/v1/servers/inspect", { params: { query: { team } }, body: target }, options)}>
      {({ steps = [], redirect_uri, ok }) => (
        <ol aria-label="Diagnosis" className="card divide-y text-[13px]">
          {steps
            .filter(({ name }) => !usesKey || BEFORE_OAUTH.includes(name))
            .map(({ name, status = "ok", detail = "", setting, attempts = [] }) => (
              <li key={name} className="flex gap-2.5 px-3 py-2.5">
                <span className="mt-0.5">{MARKS[status]}</span>
                <div className="min-w-0 text-muted">
                  <p className="font-medium text-ink">{STEPS[name]}</p>
                  {detail !== said && plain(detail)}
                  {setting && (
                    <p className="mt-1">
                      The operator can change this with <code>{setting}</code>.
                    </p>
                  )}
                  {name === "client" && !ok && redirect_uri && (
                    <p className="mt-1">
                      The redirect URI to register is <code>{redirect_uri}</code>.
                    </p>
                  )}
                  {status === "failed" &&
                    attempts
                      .filter(({ url }) => !detail.includes(url))
                      .map(({ url, outcome }) => (
                        <p key={url} className="mt-1 text-xs">
                          <code>{url}</code>: {outcome}
                        </p>
                      ))}
                </div>
              </li>
            ))}
        </ol>
      )}
    </Loaded>
  );
}

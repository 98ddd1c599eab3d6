import { Link } from "@tanstack/react-router";
import { KeyRound } from "lucide-react";
import { useState } from "react";
import { api, refresh, type Schemas } from "@/api/client";
import { useViewer } from "@/api/viewer";
import { Button } from "@/ui/button";
import { Code } from "@/ui/code";
import { Select } from "@/ui/field";
import { Notice, Prose } from "@/ui/notice";
import { Segments } from "@/ui/tabs";
import { mayDiscard, useUnsaved } from "@/ui/unsaved";
import { CLIENTS, type ClientName, recipe } from "./recipes";

const WAYS = [
  { value: "oauth", label: "Sign in" },
  { value: "key", label: "Use a key" },
] as const;

export function Setup({ connections }: { connections: Schemas["ConnectionPublic"][] }) {
  const { public_url: publicUrl } = useViewer().info;
  const isPublic = publicUrl.startsWith("https:");
  const [client, setClient] = useState<ClientName>(isPublic ? "Claude" : "Claude Code");
  const [way, setWay] = useState<"oauth" | "key">("oauth");
  const [connection, setConnection] = useState("");
  const made = api.useMutation("post", "/v1/keys", { onSuccess: () => refresh("/v1/keys") });
  const key = way === "key" ? (made.data?.key ?? "YOUR_KEY") : undefined;
  const { before, text, after } = recipe(client, { publicUrl, connection, key });

  const unsaved = made.isSuccess && "secret";
  useUnsaved(unsaved);

  async function choose(client: ClientName) {
    if (!(await mayDiscard(unsaved))) return;
    setClient(client);
    // Each client gets a key of its own, so that it can be revoked alone.
    made.reset();
  }
  const makeKey = (
    <Button
      size="sm"
      icon={KeyRound}
      busy={made.isPending}
      onClick={() => made.mutate({ body: { name: client, kind: "user", scopes: ["tools"] } })}
    >
      Make a key
    </Button>
  );

  return (
    <div className="card">
      <div className="flex flex-wrap items-center gap-2 border-b p-3">
        <Segments
          label="Client"
          value={client}
          options={CLIENTS.map((value) => ({ value, label: value }))}
          onChange={choose}
        />
        <Segments label="How it signs in" value={way} options={WAYS} onChange={setWay} />
        <Select
          aria-label="Tools to serve"
          className="min-w-40 max-sm:flex-1 sm:ml-auto"
          value={connection}
          onChange={(event) => setConnection(event.target.value)}
        >
          <option value="">All connections</option>
          {connections.map(({ name }) => (
            <option key={name} value={name}>
              Only {name}
            </option>
          ))}
        </Select>
      </div>
      <div className="grid grid-cols-1 gap-3 p-4">
        {client === "Claude" && way === "oauth" && !isPublic && (
          <Notice
            tone="warn"
            action={
              <Button size="sm" onClick={() => setWay("key")}>
                Use a key
              </Button>
            }
          >
            Claude reaches a connector from the internet, so it needs a public https address. With a key, Claude Desktop
            can use this one.
          </Notice>
        )}
        {way === "key" &&
          (made.data ? (
            <Notice tone="good">
              Your key is filled in below, and is shown only now. Revoke it in{" "}
              <Link to="/settings/keys" className="link">
                Settings
              </Link>
              .
            </Notice>
          ) : (
            <Notice action={makeKey}>
              The key can call the tools of all your connections. It cannot approve its own calls.
            </Notice>
          ))}
        <p>
          <Prose text={before} />
        </p>
        <Code text={text} />
        <p className="text-[13px] text-muted">
          <Prose text={after} />
        </p>
      </div>
    </div>
  );
}

import { api, body, client, refresh, type Schemas } from "@/api/client";
import { useViewer } from "@/api/viewer";
import { plain, sentenceFor } from "@/lib/errors";
import { Code } from "@/ui/code";
import { FormDialog } from "@/ui/dialog";
import { Checkbox, Field, Input } from "@/ui/field";
import { Notice } from "@/ui/notice";
import { Failed, Loaded } from "@/ui/states";
import { toast } from "@/ui/toast";
import { TeamsPicker } from "@/work/pickers";
import { orNull, useForm } from "../settings/form";
import { type Patterns, patternsToSave } from "../settings/operation-patterns";
import { Operations, usePreview } from "../settings/operations";

export type DirectoryEntry = Schemas["DirectoryEntry"];

/** Lists an entry of the directory. */
export function SetUpDialog({ entry, onClose }: { entry: DirectoryEntry; onClose: () => void }) {
  const { isAdmin } = useViewer();
  const { name: directory, openapi, url } = entry;
  const preview = usePreview(openapi ? { key: `directory/${directory}`, request: { openapi, url } } : null);
  const { values, set, text, tick } = useForm({
    name: directory,
    clientId: "",
    clientSecret: "",
    isForAll: true,
    teams: [] as string[],
    operations: (entry.settings.operations ? [entry.settings.operations].flat() : null) as Patterns,
  });

  async function save() {
    const fields = {
      name: values.name,
      client_id: orNull(values.clientId),
      client_secret: orNull(values.clientSecret),
      operations: patternsToSave(values.operations) ?? (entry.settings.operations ? ["*"] : null),
      teams: values.isForAll ? null : values.teams,
    };
    const { warnings } = await body(client.POST("/v1/servers", { body: { directory, ...fields } }));
    for (const warning of warnings) toast.error(sentenceFor(warning));
    toast.done(`${entry.title} is ready to connect`);
    await refresh("/v1/servers");
  }

  return (
    <FormDialog
      wide={Boolean(openapi)}
      title={`Set up ${entry.title}`}
      description={
        <>
          It joins the list of servers that {isAdmin ? "users" : "your team"} can connect. These details were not tested
          against the vendor, so follow{" "}
          <a href={entry.docs_url} target="_blank" rel="noreferrer" className="text-accent underline">
            its docs
          </a>{" "}
          where they differ.
        </>
      }
      action="Add to the list"
      onSubmit={save}
      onClose={onClose}
    >
      {entry.note && <Notice>{entry.note}</Notice>}
      {entry.needs_client && (
        <>
          <ol aria-label="Steps" className="grid list-decimal gap-1.5 pl-5 text-[13px]">
            {entry.steps.map((step) => (
              <li key={step}>{step}</li>
            ))}
          </ol>
          <RedirectUri directory={directory} />
          <div className="grid gap-4 sm:grid-cols-2">
            <Field label="Client ID">
              <Input required {...text("clientId")} />
            </Field>
            <Field label="Client secret">
              <Input type="password" autoComplete="new-password" {...text("clientSecret")} />
            </Field>
          </div>
        </>
      )}
      {openapi && (
        <Operations preview={preview} patterns={values.operations} onChange={(next) => set("operations", next)} />
      )}
      <Field label="Name" hint="Rules use it, so it cannot change.">
        <Input required maxLength={64} {...text("name")} />
      </Field>
      {isAdmin && <Checkbox label="Everyone may use it" {...tick("isForAll")} />}
      {!values.isForAll && (
        <Field label="Teams">
          <TeamsPicker value={values.teams} onChange={(teams) => set("teams", teams)} />
        </Field>
      )}
    </FormDialog>
  );
}

/** Each provider has its own, so the service first asks the server who its provider is. */
function RedirectUri({ directory }: { directory: string }) {
  const options = { gcTime: 0, refetchOnWindowFocus: false };
  const report = api.useQuery("post", "/v1/servers/inspect", { body: { directory } }, options);
  return (
    <section aria-label="Redirect URI" className="grid grid-cols-1 gap-1.5">
      <p className="font-medium text-[13px]">Redirect URI</p>
      <Loaded query={report}>
        {({ redirect_uri, steps }) => {
          const why = plain(steps.find(({ status }) => status === "failed")?.detail ?? "");
          if (redirect_uri)
            return (
              <>
                <Code text={redirect_uri} className="break-all" />
                {why && <Notice tone="warn">{why}</Notice>}
              </>
            );
          const error = new Error(`It depends on the server's provider, which could not be found. ${why}`);
          return <Failed error={error} retry={report.refetch} />;
        }}
      </Loaded>
    </section>
  );
}

import { KeyRound, Plus } from "lucide-react";
import { api, client, refresh, type Schemas } from "@/api/client";
import { whole } from "@/api/paged";
import { useViewer } from "@/api/viewer";
import { useQueryString } from "@/lib/location";
import { Button } from "@/ui/button";
import { FormDialog } from "@/ui/dialog";
import { Field, Input, Select, Textarea } from "@/ui/field";
import { Table } from "@/ui/list";
import { Section } from "@/ui/page";
import { Empty } from "@/ui/states";
import { Time } from "@/ui/time";
import { NameFilter } from "@/work/pickers";
import { menuColumn, Titled } from "./columns";
import { type Closable, useDialogs } from "./dialogs";
import { orNull, useForm } from "./form";

type ModelKey = Schemas["ModelKeyPublic"];
type Provider = Schemas["ModelProviderPublic"];

const LISTS = ["/v1/teams", "/v1/model-providers", "/v1/info"];
const KEY_HINTS: Partial<Record<Provider["api"], string>> = {
  bedrock: "A Bedrock API key, or ACCESS_KEY_ID:SECRET.",
  vertex: "The text of a service account's JSON key, or an API key.",
};

export function ModelKeys() {
  const { me, isAdmin } = useViewer();
  const [search] = useQueryString();
  const team = isAdmin ? search.team : me.team;
  return (
    <Section
      title="Model keys"
      description="With a key of its own, a team's runs are billed to its own account at that provider."
      actions={isAdmin && <NameFilter kind="team" />}
    >
      {team ? (
        <KeysOfTeam key={team} team={team} />
      ) : (
        <Empty icon={KeyRound} title="Choose a team">
          Find a team above to see and change its keys.
        </Empty>
      )}
    </Section>
  );
}

function KeysOfTeam({ team }: { team: string }) {
  const query = api.useQuery("get", "/v1/teams/{team}/model-keys", { params: { path: { team } } });
  const keys = query.data?.data ?? [];
  const dialogs = useDialogs(...LISTS);
  const edit = (old?: ModelKey) =>
    dialogs.open((onClose) => <KeyDialog team={team} old={old} saved={keys} onClose={onClose} />);
  const remove = ({ provider }: ModelKey) =>
    dialogs.confirm({
      title: `Delete the key for ${provider}?`,
      description: "The team's runs go back to the operator's key. If there is none, runs on these models fail.",
      action: "Delete",
      run: () => client.DELETE("/v1/teams/{team}/model-keys/{provider}", { params: { path: { team, provider } } }),
    });
  const add = (
    <Button variant="primary" icon={Plus} className="justify-self-start" onClick={() => edit()}>
      Add key
    </Button>
  );
  return (
    <div className="grid grid-cols-1 gap-3">
      <Table
        list={whole(keys, query)}
        label="Model keys"
        empty={
          <Empty icon={KeyRound} title="No keys yet" action={add}>
            The team's runs use the operator's keys.
          </Empty>
        }
        columns={[
          { header: "Provider", cell: ({ provider, hint }) => <Titled title={provider}>{hint}</Titled> },
          { header: "Sent to", optional: true, cell: ({ base_url }) => base_url },
          { header: "Saved", width: "w-28", cell: (row) => <Time at={row.updated_at} /> },
          menuColumn<ModelKey>(
            ({ provider }) => provider,
            (row) => [
              { label: "Replace", onSelect: () => edit(row) },
              { label: "Delete", danger: true, onSelect: () => remove(row) },
            ],
          ),
        ]}
      />
      {keys.length > 0 && add}
      {dialogs.shown}
    </div>
  );
}

type DialogProps = { team: string; old?: ModelKey; saved: ModelKey[] } & Closable;

function KeyDialog({ team, old, saved, onClose }: DialogProps) {
  const providers = api.useQuery("get", "/v1/model-providers", { params: { query: { all: true } } }).data?.data ?? [];
  const choices = providers.filter(({ name }) =>
    old ? name === old.provider : !saved.some(({ provider }) => provider === name),
  );
  const { values, text } = useForm({ provider: "", key: "", url: old?.base_url ?? "", region: old?.region ?? "" });
  const chosen = choices.find(({ name }) => name === values.provider) ?? choices[0];
  const hasRegion = chosen?.api === "bedrock" || chosen?.api === "vertex";
  const needsUrl = !hasRegion && !chosen?.default_base_url;
  const secret = { required: true, spellCheck: false, ...text("key") };
  async function save() {
    if (!chosen) throw new Error("Choose a provider.");
    await client.PUT("/v1/teams/{team}/model-keys/{provider}", {
      params: { path: { team, provider: chosen.name } },
      body: { api_key: values.key, base_url: orNull(values.url), region: hasRegion ? orNull(values.region) : null },
    });
    await refresh(...LISTS);
  }
  return (
    <FormDialog
      title={old ? "Replace model key" : "Add model key"}
      description="It is never shown again. If the provider refuses it, the team's runs fail."
      action="Save key"
      onSubmit={save}
      onClose={onClose}
    >
      <Field label="Provider">
        <Select {...text("provider")} value={chosen?.name ?? ""}>
          {choices.map(({ name }) => (
            <option key={name}>{name}</option>
          ))}
        </Select>
      </Field>
      <Field label="API key" hint={chosen && KEY_HINTS[chosen.api]}>
        {chosen?.api === "vertex" ? (
          <Textarea autoComplete="off" {...secret} />
        ) : (
          <Input type="password" autoComplete="new-password" {...secret} />
        )}
      </Field>
      {hasRegion && (
        <Field label="Region">
          <Input placeholder={chosen?.api === "bedrock" ? "us-east-1" : "global"} {...text("region")} />
        </Field>
      )}
      <Field label="Base URL" hint={needsUrl ? "Your own endpoint." : "Optional. For a gateway of your own."}>
        <Input
          type="url"
          required={needsUrl}
          placeholder={hasRegion ? "" : (chosen?.default_base_url ?? "")}
          {...text("url")}
        />
      </Field>
    </FormDialog>
  );
}

import { api, client, hasStatus } from "@/api/client";
import { useViewer } from "@/api/viewer";
import { words } from "@/lib/format";
import { Button } from "@/ui/button";
import { FormDialog } from "@/ui/dialog";
import { Field, Input } from "@/ui/field";
import { Facts, Section } from "@/ui/page";
import { Failed, Loading } from "@/ui/states";
import { toast } from "@/ui/toast";
import { Person } from "@/work/person";
import { type Closable, useDialogs } from "./dialogs";
import { useForm } from "./form";

const SHORTEST_PASSWORD = 12;

export function Account() {
  const { me } = useViewer();
  const { data: account, error, isPending, refetch } = api.useQuery("get", "/v1/account");
  const dialogs = useDialogs();
  if (isPending) return <Loading />;
  if (error && !hasStatus(error, 404)) return <Failed error={error} retry={refetch} />;
  const hasPassword = account?.method === "password";
  const method = hasPassword
    ? "A password"
    : account
      ? "Your identity provider"
      : "A login link, so you have no password here";
  const change = () => dialogs.open((onClose) => <PasswordDialog onClose={onClose} />);
  return (
    <Section title="Your account" actions={hasPassword && <Button onClick={change}>Change password</Button>}>
      <div className="card p-4">
        <Facts
          facts={{
            User: <Person withId user={me.user} />,
            Email: account?.email,
            Role: words(me.role),
            Team: me.team ?? "None",
            "Signs in with": method,
          }}
        />
      </div>
      {dialogs.shown}
    </Section>
  );
}

function PasswordDialog({ onClose }: Closable) {
  const { values, text } = useForm({ current_password: "", new_password: "", again: "" });
  async function change() {
    const { again, ...body } = values;
    if (again !== body.new_password) throw new Error("The two new passwords differ. Type them again.");
    await client.POST("/v1/account/password", { body });
    toast.done("Your password is changed.");
  }
  return (
    <FormDialog
      title="Change password"
      description="Your other browsers will be signed out."
      action="Change password"
      onSubmit={change}
      onClose={onClose}
    >
      <Field label="Current password">
        <Input type="password" required autoComplete="current-password" {...text("current_password")} />
      </Field>
      <Field label="New password" hint={`At least ${SHORTEST_PASSWORD} characters.`}>
        <Input
          type="password"
          required
          minLength={SHORTEST_PASSWORD}
          autoComplete="new-password"
          {...text("new_password")}
        />
      </Field>
      <Field label="New password again">
        <Input type="password" required autoComplete="new-password" {...text("again")} />
      </Field>
    </FormDialog>
  );
}

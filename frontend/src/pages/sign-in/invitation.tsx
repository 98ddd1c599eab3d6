import { Link } from "@tanstack/react-router";
import { api, inline } from "@/api/client";
import { useSubpath } from "@/lib/location";
import { roleName } from "@/lib/roles";
import { Button, buttonClass } from "@/ui/button";
import { Field, Input } from "@/ui/field";
import { ErrorNotice } from "@/ui/notice";
import { Loading } from "@/ui/states";
import { enter, Panel, Providers } from "./panel";

export default function Invitation() {
  const [token = ""] = useSubpath();
  const invitation = api.useQuery(
    "post",
    "/v1/invitations/inspect",
    { body: { token } },
    { refetchOnWindowFocus: false },
  );
  const methods = api.useQuery("get", "/v1/sign-in");
  const accept = api.useMutation("post", "/v1/invitations/accept", { onSuccess: () => enter("/"), ...inline });
  const error = invitation.error ?? methods.error;

  if (error) {
    return (
      <Panel title="This invitation cannot be used">
        <ErrorNotice error={error} />
        <Link to="/sign-in" className={buttonClass()}>
          Go to sign-in
        </Link>
      </Panel>
    );
  }
  if (!invitation.data || !methods.data) {
    return (
      <Panel title="Invitation">
        <Loading rows={2} />
      </Panel>
    );
  }
  const { email, current_role, resulting_role, resulting_team, resets } = invitation.data;
  return (
    <Panel title={resets ? "Reset your sign-in" : "You are invited"}>
      <p className="-mt-2 text-muted">
        Your role {resets && current_role === resulting_role ? "stays" : "will be"} {roleName(resulting_role)}
        {resulting_team && `, in ${resulting_team}`}.
      </p>
      <Providers {...methods.data} query={{ invitation: token }} />
      {methods.data.passwords && (
        <form
          className="grid grid-cols-1 gap-4"
          onSubmit={(event) => {
            event.preventDefault();
            accept.mutate({ body: { token, password: String(new FormData(event.currentTarget).get("password")) } });
          }}
        >
          <Field label="Email">
            <Input autoComplete="username" readOnly value={email} />
          </Field>
          <Field label="Choose a password" hint="At least 12 characters.">
            <Input name="password" type="password" autoComplete="new-password" required minLength={12} />
          </Field>
          <ErrorNotice error={accept.error} />
          <Button type="submit" variant="primary" busy={accept.isPending || accept.isSuccess}>
            {resets ? "Set the password" : "Create the account"}
          </Button>
        </form>
      )}
    </Panel>
  );
}

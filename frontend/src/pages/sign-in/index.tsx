import { useEffect } from "react";
import { api, inline } from "@/api/client";
import { host } from "@/lib/host";
import { basePath, useQueryString } from "@/lib/location";
import { Button, buttonClass } from "@/ui/button";
import { Field, Input } from "@/ui/field";
import { ErrorNotice } from "@/ui/notice";
import { Loaded } from "@/ui/states";
import { enter, Panel, Providers, safePath } from "./panel";

export default function SignIn() {
  const next = safePath(useQueryString()[0].next);
  const methods = api.useQuery("get", "/v1/sign-in");
  // Asked again on coming back to this tab, as a login link may have been opened in another.
  const me = api.useQuery("get", "/v1/me");
  const signIn = api.useMutation("post", "/v1/sign-in", { onSuccess: () => enter(next), ...inline });
  useEffect(() => {
    if (me.isSuccess) enter(next);
  }, [me.isSuccess, next]);

  return (
    <Panel title="Sign in">
      <Loaded query={methods}>
        {({ passwords, providers }) => (
          <>
            {host.hasSignIn && (
              <a href={`${basePath}/login?${new URLSearchParams({ next })}`} className={buttonClass()}>
                Continue with {host.name}
              </a>
            )}
            <Providers providers={providers} passwords={passwords} query={{ next }} />
            {passwords && (
              <form
                className="grid grid-cols-1 gap-4"
                onSubmit={(event) => {
                  event.preventDefault();
                  const typed = new FormData(event.currentTarget);
                  signIn.mutate({
                    body: { email: String(typed.get("email")), password: String(typed.get("password")) },
                  });
                }}
              >
                <Field label="Email">
                  <Input name="email" type="email" autoComplete="username" required />
                </Field>
                <Field label="Password">
                  <Input name="password" type="password" autoComplete="current-password" required />
                </Field>
                <ErrorNotice error={signIn.error} />
                <Button type="submit" variant="primary" busy={signIn.isPending || signIn.isSuccess}>
                  Sign in
                </Button>
              </form>
            )}
            <p className="border-t pt-4 text-[13px] text-muted">
              No account? Open the link that your application or the demo gave you, or ask an admin for an invitation.
            </p>
          </>
        )}
      </Loaded>
    </Panel>
  );
}

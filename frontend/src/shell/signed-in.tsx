import { type ReactNode, useEffect, useMemo } from "react";
import { api, hasStatus } from "@/api/client";
import { useLiveUpdates } from "@/api/live";
import { ViewerContext, viewerOf } from "@/api/viewer";
import { basePath } from "@/lib/location";
import { Button } from "@/ui/button";
import { Failed } from "@/ui/states";

/** A full load, so that nothing of the last person's stays in memory. `/login` leads to the host's sign-in. */
export function goToSignIn(page: "/sign-in" | "/login"): void {
  const next = location.pathname.slice(basePath.length) + location.search;
  location.replace(`${basePath}${page}${next === "/" ? "" : `?${new URLSearchParams({ next })}`}`);
}

/** For someone who is signed in and may do nothing, as when their team is suspended. */
function ShutOut({ error, page }: { error: unknown; page: "/sign-in" | "/login" }) {
  const signOut = api.useMutation("post", "/v1/logout", {
    onSuccess() {
      sessionStorage.clear();
      goToSignIn(page);
    },
  });
  return (
    <main className="mx-auto grid max-w-lg grid-cols-1 gap-4 p-8">
      <h1 className="font-semibold text-xl tracking-tight">You have no access just now</h1>
      <Failed error={error} retry={() => location.reload()} />
      <Button className="justify-self-start" busy={signOut.isPending} onClick={() => signOut.mutate({})}>
        Sign out
      </Button>
    </main>
  );
}

/** Gives its children the viewer, or sends the browser to sign in. */
export function SignedIn({ inConsole, children }: { inConsole: boolean; children: ReactNode }) {
  const me = api.useQuery("get", "/v1/me");
  const info = api.useQuery("get", "/v1/info", {}, { staleTime: 60_000 });
  const isSignedOut = hasStatus(me.error, 401);
  const signInPage = inConsole ? "/sign-in" : "/login";
  const viewer = useMemo(() => {
    if (!me.data || !info.data) return null;
    return viewerOf(me.data, info.data, inConsole);
  }, [me.data, info.data, inConsole]);

  useLiveUpdates(Boolean(me.data?.scopes.includes("runs:read")));
  useEffect(() => {
    if (isSignedOut) goToSignIn(signInPage);
  }, [isSignedOut, signInPage]);

  if (isSignedOut) return null;
  if (hasStatus(me.error, 403)) return <ShutOut error={me.error} page={signInPage} />;
  if (!viewer) {
    const error = me.error ?? info.error;
    return (
      <main aria-busy={!error} className="mx-auto max-w-lg p-8">
        {!hasStatus(error, 401) && <Failed error={error} retry={() => location.reload()} />}
      </main>
    );
  }
  return <ViewerContext value={viewer}>{children}</ViewerContext>;
}

import { type ReactNode, useEffect, useMemo } from "react";
import { api, hasStatus } from "@/api/client";
import { useLiveUpdates } from "@/api/live";
import { ViewerContext, viewerOf } from "@/api/viewer";
import { basePath } from "@/lib/location";
import { Failed } from "@/ui/states";

/** A full load, so that nothing of the last person's stays in memory. `/login` leads to the host's sign-in. */
export function goToSignIn(page: "/sign-in" | "/login"): void {
  const next = location.pathname.slice(basePath.length) + location.search;
  location.replace(`${basePath}${page}${next === "/" ? "" : `?${new URLSearchParams({ next })}`}`);
}

/** Gives its children the viewer, or sends the browser to sign in. */
export function SignedIn({ inConsole, children }: { inConsole: boolean; children: ReactNode }) {
  const me = api.useQuery("get", "/v1/me");
  const info = api.useQuery("get", "/v1/info", {}, { staleTime: 60_000 });
  const isSignedOut = hasStatus(me.error, 401);
  const viewer = useMemo(() => {
    if (!me.data || !info.data) return null;
    return viewerOf(me.data, info.data, inConsole);
  }, [me.data, info.data, inConsole]);

  useLiveUpdates(Boolean(me.data?.scopes.includes("runs:read")));
  useEffect(() => {
    if (isSignedOut) goToSignIn(inConsole ? "/sign-in" : "/login");
  }, [isSignedOut, inConsole]);

  if (isSignedOut) return null;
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

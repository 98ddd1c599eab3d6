import { Outlet } from "@tanstack/react-router";
import { Menu as MenuIcon } from "lucide-react";
import { Dialog } from "radix-ui";
import { useEffect, useMemo, useState } from "react";
import { api, hasStatus } from "@/api/client";
import { useLiveUpdates } from "@/api/live";
import { ViewerContext, viewerOf } from "@/api/viewer";
import { basePath } from "@/lib/location";
import { IconButton } from "@/ui/button";
import { Failed } from "@/ui/states";
import { ConsentReturn } from "@/work/consent";
import { Brand, Navigation, WaitingLink } from "./navigation";
import { TeamConnectionNotice } from "./team-notice";

export function Shell() {
  const me = api.useQuery("get", "/v1/me");
  const info = api.useQuery("get", "/v1/info", {}, { staleTime: 60_000 });
  const isSignedOut = hasStatus(me.error, 401);
  const viewer = useMemo(() => {
    if (!me.data || !info.data) return null;
    return viewerOf(me.data, info.data);
  }, [me.data, info.data]);

  useLiveUpdates(Boolean(me.data?.scopes.includes("runs:read")));
  useEffect(() => {
    if (!isSignedOut) return;
    // A full load, so that nothing of the last person's stays in memory.
    const next = location.pathname.slice(basePath.length) + location.search;
    location.replace(`${basePath}/sign-in${next === "/" ? "" : `?${new URLSearchParams({ next })}`}`);
  }, [isSignedOut]);

  if (isSignedOut) return null;
  if (!viewer) {
    const error = me.error ?? info.error;
    return (
      <main aria-busy={!error} className="mx-auto max-w-lg p-8">
        {!hasStatus(error, 401) && <Failed error={error} retry={() => location.reload()} />}
      </main>
    );
  }
  return (
    <ViewerContext value={viewer}>
      <button
        type="button"
        onClick={() => document.querySelector("main")?.focus()}
        className="card fixed top-2 left-2 z-50 px-3 py-2 not-focus:sr-only"
      >
        Skip to the content
      </button>
      <aside className="fixed inset-y-0 left-0 w-56 border-r bg-canvas max-md:hidden">
        <Navigation />
      </aside>
      <PhoneBar />
      <ConsentReturn />
      <main tabIndex={-1} className="outline-none md:pl-56">
        <TeamConnectionNotice />
        <Outlet />
      </main>
    </ViewerContext>
  );
}

function PhoneBar() {
  const [isOpen, setOpen] = useState(false);
  return (
    <header className="sticky top-0 z-30 flex h-12 items-center gap-1 border-b bg-canvas px-1.5 md:hidden">
      <Dialog.Root open={isOpen} onOpenChange={setOpen}>
        <Dialog.Trigger asChild>
          <IconButton label="Menu" icon={MenuIcon} />
        </Dialog.Trigger>
        <Dialog.Portal>
          <Dialog.Overlay className="fixed inset-0 z-40 bg-scrim" />
          <Dialog.Content aria-describedby={undefined} className="fixed inset-y-0 left-0 z-40 w-64 border-r bg-canvas">
            <Dialog.Title className="sr-only">Menu</Dialog.Title>
            <Navigation onLeave={() => setOpen(false)} />
          </Dialog.Content>
        </Dialog.Portal>
      </Dialog.Root>
      <Brand />
      <WaitingLink />
    </header>
  );
}

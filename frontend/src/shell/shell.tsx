import { Link, Outlet, useMatches } from "@tanstack/react-router";
import { clsx } from "clsx";
import { Menu as MenuIcon } from "lucide-react";
import { Dialog } from "radix-ui";
import { useState } from "react";
import { useViewer } from "@/api/viewer";
import { buttonClass, IconButton } from "@/ui/button";
import { Page } from "@/ui/page";
import { ConsentReturn } from "@/work/consent";
import { Brand, FOR_AUDITORS, Navigation, WaitingLink } from "./navigation";
import { SignedIn } from "./signed-in";
import { TeamConnectionNotice } from "./team-notice";

export default function Shell() {
  return (
    <SignedIn inConsole>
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
        <PageForRole />
      </main>
    </SignedIn>
  );
}

/** An auditor can follow a link to any page, and most would offer only what they may not do. */
function PageForRole() {
  const { isAuditor } = useViewer();
  const section = useMatches({ select: (matches) => matches.at(-1)?.fullPath.split("/")[1] });
  if (!isAuditor || !section || FOR_AUDITORS.includes(`/${section}`)) return <Outlet />;
  return (
    <Page
      narrow
      title="This page is not for auditors"
      description="An auditor reads Audit and Usage, and changes nothing."
    >
      <Link to="/audit" className={clsx(buttonClass(), "w-fit")}>
        Go to Audit
      </Link>
    </Page>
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

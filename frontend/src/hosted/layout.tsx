import { Outlet } from "@tanstack/react-router";
import { type ReactNode, useEffect } from "react";
import { api } from "@/api/client";
import { useViewer } from "@/api/viewer";
import { host } from "@/lib/host";
import { basePath, useQueryString } from "@/lib/location";
import mark from "@/shell/mark.svg";
import { goToSignIn, SignedIn } from "@/shell/signed-in";
import { Button } from "@/ui/button";
import { Notice } from "@/ui/notice";
import { useTitle } from "@/ui/page";
import { usePersonLabel } from "@/work/person";

const logo = host.logoUrl ?? (host.name === "Deputize" ? mark : null);

/** What surrounds the pages for the host's users, in place of the console. */
export default function Layout() {
  useEffect(() => document.querySelector("link[rel=icon]")?.setAttribute("href", logo ?? "data:,"), []);
  return (
    <SignedIn inConsole={false}>
      <div className="min-h-dvh bg-canvas">
        <div className="mx-auto grid max-w-xl grid-cols-1 gap-6 px-4 py-5 sm:py-10">
          <Header />
          <main tabIndex={-1} className="grid grid-cols-1 gap-5 outline-none">
            <PageForRole />
          </main>
          <Footer />
        </div>
      </div>
    </SignedIn>
  );
}

function PageForRole() {
  if (!useViewer().isAuditor) return <Outlet />;
  return <Heading title="This page is not for auditors">An auditor connects nothing, and decides nothing.</Heading>;
}

const useUserName = () => usePersonLabel(useViewer().me.user);

function Header() {
  const name = useUserName();
  return (
    <header className="flex items-center justify-between gap-4">
      <p className="flex min-w-0 items-center gap-2.5 font-semibold">
        {logo && (
          <img
            src={logo}
            alt=""
            className={host.logoUrl ? "h-8 max-w-40 rounded-md bg-paper object-contain p-0.5" : "size-8"}
          />
        )}
        <span className="min-w-0">{host.name}</span>
      </p>
      <div className="flex min-w-0 max-w-1/2 items-center gap-1 text-muted text-xs">
        <span className="truncate" title={name}>
          {name}
        </span>
        <SwitchUser label="Not you?" variant="ghost" />
      </div>
    </header>
  );
}

function SwitchUser({ label, variant }: { label: string; variant?: "ghost" }) {
  const signOut = api.useMutation("post", "/v1/logout", {
    onSuccess() {
      sessionStorage.clear();
      goToSignIn("/login");
    },
  });
  return (
    <Button size="sm" variant={variant} busy={signOut.isPending} onClick={() => signOut.mutate({})}>
      {label}
    </Button>
  );
}

function Footer() {
  const { me, isAdmin } = useViewer();
  const [{ popup }] = useQueryString();
  const hostUrl = popup ? null : host.url;
  const hasConsole = isAdmin || me.user?.startsWith("console:");
  if (!hostUrl && !hasConsole) return null;
  return (
    <footer className="grid justify-items-center gap-3 text-center">
      {hostUrl && (
        <a href={hostUrl} className="link">
          Back to {host.name}
        </a>
      )}
      {hasConsole && (
        <a href={`${basePath}/`} className="link text-xs">
          Open the console
        </a>
      )}
    </footer>
  );
}

export function Heading({ title, children }: { title: string; children?: ReactNode }) {
  useTitle(title);
  return (
    <div>
      <h1 className="font-semibold text-xl tracking-tight">{title}</h1>
      {children && <p className="mt-1 text-muted">{children}</p>}
    </div>
  );
}

/** The API answers alike for what is missing and what is someone else's. */
export function NotYours({ noun }: { noun: string }) {
  return (
    <>
      <Heading title={`This ${noun} was not found`} />
      <Notice tone="warn" action={<SwitchUser label="Sign in again" />}>
        You are signed in as <strong className="font-semibold">{useUserName()}</strong>. The link is for someone else,
        or the {noun} no longer exists.
      </Notice>
    </>
  );
}

import { type ReactNode, useEffect } from "react";
import type { Schemas } from "@/api/client";
import { basePath } from "@/lib/location";
import mark from "@/shell/mark.svg";
import { buttonClass } from "@/ui/button";

export function Panel({ title, children }: { title: string; children: ReactNode }) {
  useEffect(() => {
    document.title = title;
  }, [title]);
  return (
    <main className="grid min-h-dvh grid-cols-1 place-items-center bg-canvas p-4">
      <div className="card grid w-full max-w-sm grid-cols-1 gap-4 rounded-xl! p-7">
        <img src={mark} alt="" className="size-9" />
        <h1 className="font-semibold text-xl tracking-tight">{title}</h1>
        {children}
      </div>
    </main>
  );
}

type ProvidersProps = { providers: Schemas["Provider"][]; passwords: boolean; query: Record<string, string> };

export function Providers({ providers, passwords, query }: ProvidersProps) {
  return (
    <>
      {providers.map(({ name, title, url }) => (
        <a key={name} href={`${url}?${new URLSearchParams(query)}`} className={buttonClass()}>
          Continue with {title}
        </a>
      ))}
      {passwords && providers.length > 0 && (
        <p className="flex items-center gap-3 text-muted text-xs before:flex-1 before:border-t after:flex-1 after:border-t">
          or
        </p>
      )}
    </>
  );
}

/** Only ever a path of ours, so that a link to sign in cannot lead on to another site. */
export function safePath(next = "/"): string {
  if (!/^\/(?![/\\])[^\\\p{Cc}]*$/u.test(next)) return "/";
  // The pages that sign a browser in trust a request that comes from one of ours.
  const { pathname } = new URL(location.origin + basePath + next);
  const [, section] = pathname.startsWith(`${basePath}/`) ? pathname.slice(basePath.length).split("/") : [];
  return section === undefined || /^(sign-in|login|openid)$|%/.test(section) ? "/" : next;
}

/** With a full load, since the page may be the server's. */
export function enter(path: string): void {
  sessionStorage.clear();
  location.replace(location.origin + basePath + path);
}

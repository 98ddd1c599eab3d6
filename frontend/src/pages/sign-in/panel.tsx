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

export function Providers({ providers, query }: { providers: Schemas["Provider"][]; query: Record<string, string> }) {
  return providers.map(({ name, title, url }) => (
    <a key={name} href={`${url}?${new URLSearchParams(query)}`} className={buttonClass()}>
      Continue with {title}
    </a>
  ));
}

/** Only ever a path of ours, so that a link to sign in cannot lead on to another site. */
export function safePath(next = "/"): string {
  return /^\/(?![/\\])[^\\\p{Cc}]*$/u.test(next) && !next.startsWith("/sign-in") ? next : "/";
}

/** With a full load, since the page may be the server's. */
export function enter(path: string): void {
  sessionStorage.clear();
  location.replace(location.origin + basePath + path);
}

import { Link } from "@tanstack/react-router";
import { clsx } from "clsx";
import { ChevronLeft } from "lucide-react";
import { type ReactNode, useEffect } from "react";
import { useViewer } from "@/api/viewer";

export function useTitle(title: string): void {
  const { app_name } = useViewer().info;
  useEffect(() => {
    document.title = `${title} · ${app_name}`;
  }, [title, app_name]);
}

type PageProps = {
  title: string;
  badge?: ReactNode;
  description?: ReactNode;
  actions?: ReactNode;
  back?: { to: string; label: string };
  narrow?: boolean;
  children?: ReactNode;
};

export function Page({ title, badge, description, actions, back, narrow, children }: PageProps) {
  useTitle(title);
  return (
    <div className={clsx("mx-auto grid grid-cols-1 gap-6 px-4 py-6 md:p-8", narrow ? "max-w-3xl" : "max-w-6xl")}>
      <header className="flex flex-wrap items-end justify-between gap-x-6 gap-y-3">
        <div className={clsx("min-w-0 flex-1", description ? "basis-64" : "basis-36")}>
          {back && (
            <Link to={back.to} className="mb-2 -ml-1 flex w-fit items-center text-[13px] text-muted hover:text-ink">
              <ChevronLeft aria-hidden className="size-4" />
              {back.label}
            </Link>
          )}
          <div className="flex flex-wrap items-center gap-x-3 gap-y-1">
            <h1 className="min-w-0 font-semibold text-xl tracking-tight">{title}</h1>
            {badge}
          </div>
          {description && <p className="mt-1 text-muted">{description}</p>}
        </div>
        {actions && <div className="flex flex-wrap items-center gap-2">{actions}</div>}
      </header>
      {children}
    </div>
  );
}

type SectionProps = { title: string; description?: ReactNode; actions?: ReactNode; children: ReactNode };

export function Section({ title, description, actions, children }: SectionProps) {
  return (
    <section aria-label={title} className="grid grid-cols-1 content-start gap-3">
      <div className="flex flex-wrap items-end justify-between gap-x-4 gap-y-2">
        <div className={clsx("min-w-0 flex-1", description ? "basis-48" : "basis-20")}>
          <h2 className="font-semibold">{title}</h2>
          {description && <p className="mt-0.5 text-[13px] text-muted">{description}</p>}
        </div>
        {actions && <div className="flex flex-wrap items-center gap-2">{actions}</div>}
      </div>
      {children}
    </section>
  );
}

/** Names and values. A value that is null, undefined or false is left out. */
export function Facts({ facts }: { facts: Record<string, ReactNode> }) {
  return (
    <dl className="grid grid-cols-[auto_minmax(0,1fr)] gap-x-6 gap-y-2 text-[13px]">
      {Object.entries(facts)
        .filter(([, value]) => value !== null && value !== undefined && value !== false)
        .map(([name, value]) => (
          <div key={name} className="contents">
            <dt className="max-w-40 text-muted">{name}</dt>
            <dd>{value}</dd>
          </div>
        ))}
    </dl>
  );
}

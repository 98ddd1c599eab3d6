import type { LucideIcon } from "lucide-react";
import type { ReactNode } from "react";
import { hasStatus } from "@/api/client";
import { Button } from "./button";
import { ErrorNotice } from "./notice";

type EmptyProps = { icon: LucideIcon; title: string; action?: ReactNode; children?: ReactNode };

/** Say what to do, not only that there is nothing. */
export function Empty({ icon: Icon, title, action, children }: EmptyProps) {
  return (
    <div className="grid justify-items-center rounded-lg border border-line-strong border-dashed px-6 py-14 text-center">
      <span className="grid size-10 place-items-center rounded-lg bg-subtle text-muted">
        <Icon aria-hidden className="size-5" />
      </span>
      <p className="mt-3 font-medium">{title}</p>
      <p className="mt-1 max-w-sm text-muted">{children}</p>
      {action && <div className="mt-4">{action}</div>}
    </div>
  );
}

export function Loading({ rows = 4 }: { rows?: number }) {
  return (
    <div role="status" aria-busy aria-label="Loading" className="grid animate-pulse gap-2">
      {Array.from({ length: rows }, (_, at) => (
        <div key={at} className="h-11 rounded-lg bg-subtle" />
      ))}
    </div>
  );
}

export function Failed({ error, retry }: { error: unknown; retry: () => unknown }) {
  const action = !hasStatus(error, 403) && !hasStatus(error, 404) && (
    <Button size="sm" onClick={() => retry()}>
      Try again
    </Button>
  );
  return <ErrorNotice error={error} action={action} />;
}

type Query<T> = { data: T | undefined; error: unknown; refetch: () => unknown };

/** A query's loading and error states, and then its data. */
export function Loaded<T>({ query, children }: { query: Query<T>; children: (data: T) => ReactNode }) {
  if (query.data !== undefined) return children(query.data);
  return query.error ? <Failed error={query.error} retry={query.refetch} /> : <Loading />;
}

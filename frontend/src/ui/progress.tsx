import { clsx } from "clsx";

/** How much of a limit is used. It turns amber at 80%, and red when full. */
export function Progress({ label, share, className }: { label: string; share: number; className?: string }) {
  const percent = Math.min(100, Math.round(share * 100));
  return (
    <div
      role="progressbar"
      aria-label={label}
      aria-valuenow={percent}
      className={clsx("h-1.5 overflow-hidden rounded-full bg-hover", className)}
    >
      <div
        className={clsx("h-full rounded-full", share >= 1 ? "bg-bad" : share >= 0.8 ? "bg-chart-3" : "bg-chart-1")}
        style={{ width: `${percent}%`, minWidth: share > 0 ? 3 : 0 }}
      />
    </div>
  );
}

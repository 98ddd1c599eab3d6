import { ChevronRight } from "lucide-react";
import type { ReactNode } from "react";

/** Text that is there for whoever wants it. */
export function Fold({ label, children }: { label: string; children: ReactNode }) {
  return (
    <details className="group/fold text-[13px] text-muted">
      <summary className="-ml-0.5 flex w-fit list-none items-center gap-1 rounded py-0.5 hover:text-ink">
        <ChevronRight aria-hidden className="size-3.5 group-open/fold:rotate-90" />
        {label}
      </summary>
      <div className="mt-1.5 ml-1 whitespace-pre-wrap border-l-2 pl-3 leading-5">{children}</div>
    </details>
  );
}

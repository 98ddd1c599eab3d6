import { Link } from "@tanstack/react-router";
import { clsx } from "clsx";
import { type ReactNode, useEffect, useId, useRef } from "react";
import { TONES, type Tone } from "./badge";

type Tab = { to: string; label: ReactNode; isCurrent: boolean };

/** On a phone the tabs may not all fit. */
function keepInView(tab: HTMLElement | undefined) {
  if (!tab) return;
  const row = tab.parentElement as HTMLElement;
  const observer = new ResizeObserver(() => row.scrollTo(tab.offsetLeft - (row.clientWidth - tab.offsetWidth) / 2, 0));
  observer.observe(row);
  return () => observer.disconnect();
}

/** Each tab has its own URL. */
export function Tabs({ label, tabs }: { label: string; tabs: (Tab | false)[] }) {
  const row = useRef<HTMLElement>(null);
  const at = tabs.filter((tab) => tab !== false).findIndex(({ isCurrent }) => isCurrent);
  useEffect(() => keepInView(row.current?.children[at] as HTMLElement | undefined), [at]);
  return (
    <nav
      ref={row}
      aria-label={label}
      className="relative flex gap-5 overflow-x-auto shadow-[inset_0_-1px_var(--color-line)] [scrollbar-width:none] max-sm:-mx-4 max-sm:gap-4 max-sm:px-4"
    >
      {tabs
        .filter((tab) => tab !== false)
        .map(({ to, label, isCurrent }) => (
          <Link
            key={to}
            to={to}
            activeOptions={{ exact: true }}
            aria-current={isCurrent ? "page" : undefined}
            className={clsx(
              "flex h-9 items-center gap-2 whitespace-nowrap border-b-2 font-medium text-[13px] -outline-offset-2",
              isCurrent ? "border-accent" : "border-transparent text-muted hover:text-ink",
            )}
          >
            {label}
          </Link>
        ))}
    </nav>
  );
}

type SegmentsProps<Value> = {
  label: string;
  value: Value;
  options: readonly { value: Value; label: string; tone?: Tone }[];
  onChange: (value: Value) => void;
};

/** A choice among a few. These are radio buttons, so the arrow keys work. */
export function Segments<Value extends string>({ label, value, options, onChange }: SegmentsProps<Value>) {
  const name = useId();
  return (
    <div role="radiogroup" aria-label={label} className="inline-flex w-fit shrink-0 rounded-md border bg-subtle p-0.5">
      {options.map((option) => (
        <label
          key={option.value}
          className={clsx(
            "relative flex h-6.5 items-center whitespace-nowrap rounded px-2.5 font-medium text-xs max-sm:h-8",
            "outline-accent has-focus-visible:outline-2",
            option.value !== value && "text-muted hover:text-ink",
            option.value === value && (option.tone ? TONES[option.tone] : "bg-chosen"),
            option.value === value && "shadow-card ring-1 ring-line-strong",
          )}
        >
          <input
            type="radio"
            name={name}
            checked={option.value === value}
            onChange={() => onChange(option.value)}
            className="absolute inset-0 size-full opacity-0 cursor-pointer"
          />
          {option.label}
        </label>
      ))}
    </div>
  );
}

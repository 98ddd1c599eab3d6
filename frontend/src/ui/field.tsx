import { clsx } from "clsx";
import { ChevronDown, Search } from "lucide-react";
import { type ComponentProps, createContext, type ReactNode, useContext, useId } from "react";

const CONTROL =
  "w-full rounded-md border border-line-strong bg-surface px-2.5 shadow-card -outline-offset-1 " +
  "disabled:opacity-60 aria-invalid:border-bad max-sm:text-base";
const ONE_LINE = "h-8 max-sm:h-10";

const Labelled = createContext<{ id?: string; "aria-describedby"?: string; "aria-invalid"?: boolean }>({});

type FieldProps = { label: ReactNode; hint?: ReactNode; error?: ReactNode; className?: string; children: ReactNode };

/** Labels the one Input, Textarea or Select inside it. */
export function Field({ label, hint, error, className, children }: FieldProps) {
  const id = useId();
  const note = error || hint;
  return (
    <div className={clsx("grid min-w-0 grid-cols-1 content-start gap-1.5", className)}>
      <label htmlFor={id} className="font-medium text-[13px]">
        {label}
      </label>
      <Labelled value={{ id, "aria-describedby": note ? `${id}-note` : undefined, "aria-invalid": Boolean(error) }}>
        {children}
      </Labelled>
      {note && (
        <p id={`${id}-note`} className={clsx("text-xs", error ? "text-bad" : "text-muted")}>
          {note}
        </p>
      )}
    </div>
  );
}

export function Input({ className, ...rest }: ComponentProps<"input">) {
  return (
    <input autoComplete="off" {...useContext(Labelled)} className={clsx(CONTROL, ONE_LINE, className)} {...rest} />
  );
}

export function Textarea({ className, ...rest }: ComponentProps<"textarea">) {
  const look = "field-sizing-content block max-h-96 min-h-16 py-1.5";
  return <textarea {...useContext(Labelled)} className={clsx(CONTROL, look, className)} {...rest} />;
}

export function Select({ className, ...rest }: ComponentProps<"select">) {
  return (
    <span className={clsx("relative block", className)}>
      <select {...useContext(Labelled)} className={clsx(CONTROL, ONE_LINE, "appearance-none pr-8")} {...rest} />
      <ChevronDown aria-hidden className="pointer-events-none absolute inset-y-0 right-2 my-auto size-4 text-muted" />
    </span>
  );
}

export function SearchInput({ label, className, ...rest }: ComponentProps<"input"> & { label: string }) {
  return (
    <span className={clsx("relative block", className)}>
      <Search aria-hidden className="pointer-events-none absolute inset-y-0 left-2.5 my-auto size-3.5 text-muted" />
      <Input type="search" aria-label={label} placeholder={label} className="pl-8" {...rest} />
    </span>
  );
}

type CheckboxProps = ComponentProps<"input"> & { label: ReactNode; hint?: ReactNode };

export function Checkbox({ label, hint, className, ...rest }: CheckboxProps) {
  return (
    <label className={clsx("flex items-start gap-2", className)}>
      <input type="checkbox" className="mt-0.5 size-4 shrink-0 accent-solid" {...rest} />
      <span className="min-w-0">
        {label}
        {hint && <span className="block text-muted text-xs">{hint}</span>}
      </span>
    </label>
  );
}

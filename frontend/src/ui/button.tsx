import { clsx } from "clsx";
import { LoaderCircle, type LucideIcon } from "lucide-react";
import type { ComponentProps, MouseEvent } from "react";

const VARIANTS = {
  primary: "bg-solid text-on-solid shadow-card hover:brightness-110",
  secondary: "border border-line-strong bg-raised shadow-card hover:bg-hover",
  ghost: "text-muted hover:bg-hover hover:text-ink",
  danger: "bg-solid-danger text-paper shadow-card hover:brightness-110",
};
const SIZES = { sm: "h-7 min-w-7 text-xs", md: "h-8 min-w-8 text-[13px] max-sm:h-10 max-sm:min-w-10" };

type Look = { variant?: keyof typeof VARIANTS; size?: keyof typeof SIZES };

/** For a link that should look like a button. */
export function buttonClass({ variant = "secondary", size = "md" }: Look = {}, isPadded = true): string {
  return clsx(
    "relative inline-flex shrink-0 items-center justify-center gap-1.5 whitespace-nowrap rounded-md font-medium",
    "disabled:pointer-events-none disabled:opacity-50",
    VARIANTS[variant],
    SIZES[size],
    isPadded && (size === "sm" ? "px-2" : "px-3"),
  );
}

type Props = ComponentProps<"button"> & Look & { icon?: LucideIcon; busy?: boolean };

export function Button({ variant, size, icon, busy, className, children, onClick, ...rest }: Props) {
  const Icon = busy ? LoaderCircle : icon;
  const commits = busy !== undefined || variant === "primary" || variant === "danger";
  function click(event: MouseEvent<HTMLButtonElement>) {
    // The second click of a double click may land on a button that was not there at the first.
    if (busy || (commits && event.detail > 1)) event.preventDefault();
    else onClick?.(event);
  }
  return (
    <button
      type="button"
      className={clsx(buttonClass({ variant, size }, children !== undefined), className)}
      // A disabled button would lose the keyboard's focus.
      aria-disabled={busy || undefined}
      onClick={click}
      {...rest}
    >
      {Icon && <Icon aria-hidden className={clsx(children ? "size-3.5" : "size-4", busy && "animate-spin")} />}
      {children}
    </button>
  );
}

export function IconButton({ label, ...rest }: Props & { label: string; icon: LucideIcon }) {
  return <Button variant="ghost" aria-label={label} title={label} {...rest} />;
}

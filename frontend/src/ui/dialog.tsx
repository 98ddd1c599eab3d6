import { clsx } from "clsx";
import { X } from "lucide-react";
import { Dialog as Radix } from "radix-ui";
import { createContext, type ReactNode, useState } from "react";
import { useChange } from "@/api/change";
import { inline } from "@/api/client";
import { Button, IconButton } from "./button";
import { ErrorNotice } from "./notice";
import { mayDiscard, type Unsaved, useUnsaved } from "./unsaved";

type Props = {
  title: ReactNode;
  description?: ReactNode;
  wide?: boolean;
  /** What closing would lose. A `FormDialog` notices edits itself. */
  unsaved?: Unsaved;
  onClose: () => void;
  children?: ReactNode;
};

let lastOnPage: HTMLElement | null = null;

/** What has the focus. A menu's item is about to go, so the menu's button stands for it. */
function findOpener(): HTMLElement | null {
  const focused = document.activeElement as HTMLElement | null;
  const menu = focused?.closest("[role=menu]");
  const opener = menu ? document.getElementById(menu.getAttribute("aria-labelledby") ?? "") : focused;
  if (!opener?.closest("[role=dialog]")) lastOnPage = opener;
  return opener;
}

/** The opener may have gone since: a deleted row's button, or one in the dialog that came before. */
function returnFocus(opener: HTMLElement | null): void {
  if (document.activeElement !== document.body) return;
  [opener, lastOnPage, document.querySelector("main")]
    .find((each) => each?.isConnected)
    ?.focus({ preventScroll: true });
}

/** Open for as long as it is rendered, so its state starts afresh each time. */
export function Dialog({ title, description, wide, unsaved = false, onClose, children }: Props) {
  const [opener] = useState(findOpener);
  useUnsaved(unsaved);
  const dismiss = async () => (await mayDiscard(unsaved)) && onClose();
  return (
    <Radix.Root open onOpenChange={dismiss}>
      <Radix.Portal>
        <Radix.Overlay className="fixed inset-0 z-40 grid grid-cols-1 items-start justify-items-center overflow-y-auto bg-scrim p-3 sm:py-[10vh]">
          <Radix.Content
            {...(description ? {} : { "aria-describedby": undefined })}
            onEscapeKeyDown={(event) => {
              // Escape first closes a picker's list.
              if ((event.target as Element).matches("[role=combobox][aria-expanded=true]")) event.preventDefault();
            }}
            onCloseAutoFocus={() => returnFocus(opener)}
            className={clsx(
              "relative grid w-full animate-appear grid-cols-1 gap-4 rounded-xl border bg-surface p-5 shadow-float outline-none",
              wide ? "max-w-3xl" : "max-w-lg",
            )}
          >
            <div className="pr-8">
              <Radix.Title className="font-semibold text-base">{title}</Radix.Title>
              {description && <Radix.Description className="mt-1 text-muted">{description}</Radix.Description>}
            </div>
            {children}
            <div className="absolute top-3 right-3">
              <IconButton label="Close" icon={X} onClick={dismiss} />
            </div>
          </Radix.Content>
        </Radix.Overlay>
      </Radix.Portal>
    </Radix.Root>
  );
}

/** For a field that only the API can check. Its check throws to stop the form from being sent. */
export const EnclosingForm = createContext<{ checks: Set<() => Promise<void>>; onEdit: () => void } | null>(null);

type FormProps = Props & { action: string; danger?: boolean; onSubmit: () => Promise<unknown> };

/** Closes when `onSubmit` succeeds, and shows what it throws. With no children, it is a confirmation. */
export function FormDialog({ action, danger, onSubmit, children, ...dialog }: FormProps) {
  const [isEdited, setEdited] = useState(false);
  const [form] = useState(() => ({ checks: new Set<() => Promise<void>>(), onEdit: () => setEdited(true) }));
  const submit = useChange({
    mutationFn: () => Promise.all([...form.checks].map((check) => check())).then(onSubmit),
    onSuccess: () => dialog.onClose(),
    ...inline,
  });
  return (
    <Dialog unsaved={isEdited && "edits"} {...dialog}>
      <form
        onChange={form.onEdit}
        className="grid grid-cols-1 gap-4"
        onSubmit={(event) => {
          event.preventDefault();
          event.stopPropagation();
          submit.mutate();
        }}
      >
        <EnclosingForm value={form}>{children}</EnclosingForm>
        <ErrorNotice error={submit.error} />
        <div className="flex justify-end gap-2">
          <Button onClick={dialog.onClose}>Cancel</Button>
          <Button type="submit" variant={danger ? "danger" : "primary"} busy={submit.isPending}>
            {action}
          </Button>
        </div>
      </form>
    </Dialog>
  );
}

import { useBlocker } from "@tanstack/react-router";
import { AlertDialog } from "radix-ui";
import { useCallback, useEffect, useState } from "react";
import { queryClient } from "@/api/client";
import { Button } from "./button";

const LOSSES = {
  edits: { title: "Discard your changes?", text: "They are not saved.", stay: "Keep editing", leave: "Discard" },
  secret: { title: "Have you copied it?", text: "It cannot be shown again.", stay: "Go back", leave: "I have it" },
};

/** What leaving would lose, or false for nothing. */
export type Unsaved = keyof typeof LOSSES | false;

type Question = { loss: keyof typeof LOSSES; answer: (mayLeave: boolean) => void };

let show: (question: Question) => void = () => {};

/** Asks the person, if anything would be lost. */
export async function mayDiscard(loss: Unsaved): Promise<boolean> {
  return !loss || new Promise((answer) => show({ loss, answer }));
}

// A save may itself lead to another page, or to a provider's consent.
const isNotSaving = () => queryClient.isMutating() === 0;

/** Asks before a link, Back or a reload loses something. A `Dialog` does this itself, and for Escape and stray clicks. */
export function useUnsaved(loss: Unsaved): void {
  type Move = { action: string; current: { pathname: string }; next: { pathname: string } };
  const shouldBlockFn = useCallback(
    async ({ action, current, next }: Move) => {
      const isFromPage = action === "PUSH" || action === "REPLACE";
      if (isFromPage && (current.pathname === next.pathname || !isNotSaving())) return false;
      return !(await mayDiscard(loss));
    },
    [loss],
  );
  useBlocker({ shouldBlockFn, enableBeforeUnload: isNotSaving, disabled: !loss });
}

/** Rendered once, at the root. */
export function DiscardQuestion() {
  const [question, setQuestion] = useState<Question>();
  useEffect(() => {
    show = setQuestion;
  }, []);
  if (!question) return null;
  const { title, text, stay, leave } = LOSSES[question.loss];
  function answer(mayLeave: boolean) {
    question?.answer(mayLeave);
    setQuestion(undefined);
  }
  return (
    <AlertDialog.Root open onOpenChange={() => answer(false)}>
      <AlertDialog.Portal>
        <AlertDialog.Overlay className="fixed inset-0 z-50 grid place-items-center bg-scrim p-3">
          <AlertDialog.Content className="w-full max-w-sm animate-appear rounded-xl border bg-surface p-5 shadow-float outline-none">
            <AlertDialog.Title className="font-semibold text-base">{title}</AlertDialog.Title>
            <AlertDialog.Description className="mt-1 text-muted">{text}</AlertDialog.Description>
            <div className="mt-4 flex justify-end gap-2">
              <AlertDialog.Cancel asChild>
                <Button>{stay}</Button>
              </AlertDialog.Cancel>
              <Button variant="danger" onClick={() => answer(true)}>
                {leave}
              </Button>
            </div>
          </AlertDialog.Content>
        </AlertDialog.Overlay>
      </AlertDialog.Portal>
    </AlertDialog.Root>
  );
}

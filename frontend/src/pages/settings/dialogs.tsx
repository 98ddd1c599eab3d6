import { Fragment, type ReactNode, useState } from "react";
import { refresh } from "@/api/client";
import { Button } from "@/ui/button";
import { Code } from "@/ui/code";
import { Dialog, FormDialog } from "@/ui/dialog";

export type Closable = { onClose: () => void };
type Render = (onClose: () => void) => ReactNode;
type Question = { title: string; description: ReactNode; action: string; run: () => Promise<unknown> };

let lastKey = 0;

/** The one dialog that a page has open. Render `shown`. `lists` are fetched again after a confirmation. */
export function useDialogs(...lists: string[]) {
  const [current, setCurrent] = useState<{ key: number; render: Render }>();
  const open = (render: Render) => setCurrent({ key: ++lastKey, render });
  // A form that has opened the next dialog closes only itself.
  const close = () => setCurrent((latest) => (latest === current ? undefined : latest));
  return {
    open,
    shown: current && <Fragment key={current.key}>{current.render(close)}</Fragment>,
    confirm: ({ run, ...words }: Question) =>
      open((onClose) => (
        <FormDialog danger {...words} onClose={onClose} onSubmit={() => run().then(() => refresh(...lists))} />
      )),
    reveal: (title: string, description: string, secret: string) =>
      open((onClose) => (
        <Dialog unsaved="secret" title={title} description={description} onClose={onClose}>
          <Code text={secret} className="break-all" />
          <Button variant="primary" className="justify-self-end" onClick={onClose}>
            Done
          </Button>
        </Dialog>
      )),
  };
}

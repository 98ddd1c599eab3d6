import { ArrowUp, ImagePlus, X } from "lucide-react";
import { type ReactNode, useRef, useState } from "react";
import { useChange } from "@/api/change";
import { explain, inline, type Schemas } from "@/api/client";
import { forgetFailedPosts } from "@/api/retries";
import { useStored } from "@/lib/stored";
import { Button, IconButton } from "@/ui/button";
import { ErrorNotice } from "@/ui/notice";
import { toast } from "@/ui/toast";
import { useUnsaved } from "@/ui/unsaved";

export type Input = Schemas["RunCreate"]["input"];

const PICTURES = ["image/png", "image/jpeg", "image/gif", "image/webp"];

type Props = {
  /** Names the unsent text, which outlives a reload. */
  id: string;
  placeholder: string;
  suggestion?: string;
  autoFocus?: boolean;
  onSend: (input: Input, text: string) => Promise<unknown>;
  /** Inputs above the text, which must be valid before it is sent. */
  fields?: ReactNode;
  options?: ReactNode;
  actions?: ReactNode;
};

function readAsUrl(file: File): Promise<string> {
  return new Promise((resolve, reject) => {
    if (!PICTURES.includes(file.type)) throw new Error(`${file.name} is not a PNG, JPEG, GIF or WebP image.`);
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result as string);
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });
}

export function Composer({ id, placeholder, suggestion = "", autoFocus, onSend, fields, options, actions }: Props) {
  const [text, setText] = useStored(`unsent.${id}`, suggestion);
  const [images, setImages] = useState<string[]>([]);
  useUnsaved(images.length > 0 && "edits");
  const frame = useRef<HTMLDivElement>(null);
  const picker = useRef<HTMLInputElement>(null);
  const send = useChange({
    mutationFn() {
      const words = text.trim() ? [{ type: "text" as const, text }] : [];
      return onSend([...words, ...images.map((data) => ({ type: "image" as const, data }))], text);
    },
    onSuccess() {
      setText("");
      setImages([]);
    },
    ...inline,
  });
  const canSend = text.trim() !== "" || images.length > 0;
  function submit() {
    const invalid = frame.current?.querySelector<HTMLInputElement>("input:invalid");
    if (invalid) invalid.reportValidity();
    else if (canSend) send.mutate();
  }
  const attach = (files: FileList | null) =>
    Promise.all([...(files ?? [])].map(readAsUrl)).then(
      (urls) => setImages((before) => [...before, ...urls]),
      (error) => toast.error(explain(error)),
    );

  return (
    <div className="grid grid-cols-1 gap-2">
      <ErrorNotice error={send.error} />
      <div
        ref={frame}
        className="rounded-xl border border-line-strong bg-raised shadow-card has-[textarea:focus]:border-accent"
      >
        {fields}
        {images.length > 0 && (
          <ul className="flex flex-wrap gap-2 px-3 pt-3">
            {images.map((url, at) => (
              <li key={at} className="flex items-start">
                <img src={url} alt={`Attachment ${at + 1}`} className="size-14 rounded-md border object-cover" />
                <IconButton size="sm" label="Remove" icon={X} onClick={() => setImages(images.toSpliced(at, 1))} />
              </li>
            ))}
          </ul>
        )}
        <textarea
          aria-label="Message"
          // biome-ignore lint/a11y/noAutofocus: only on the page that exists to be typed into
          autoFocus={autoFocus}
          placeholder={placeholder}
          value={text}
          readOnly={send.isPending}
          onChange={({ target }) => {
            setText(target.value);
            if (!target.value) forgetFailedPosts();
          }}
          onKeyDown={(event) => {
            if (event.key !== "Enter" || event.shiftKey || event.nativeEvent.isComposing) return;
            event.preventDefault();
            submit();
          }}
          onPaste={({ clipboardData }) => clipboardData.getData("text") || attach(clipboardData.files)}
          onDrop={(event) => {
            if (event.dataTransfer.files.length) event.preventDefault();
            void attach(event.dataTransfer.files);
          }}
          className="field-sizing-content block max-h-60 min-h-11 w-full resize-none px-3.5 pt-3 outline-none max-sm:text-base"
        />
        <div className="flex items-center gap-1 px-2 pb-2">
          <IconButton label="Attach an image" icon={ImagePlus} onClick={() => picker.current?.click()} />
          <input
            ref={picker}
            hidden
            multiple
            type="file"
            accept={PICTURES.join()}
            onChange={({ target }) => attach(target.files).then(() => Object.assign(target, { value: "" }))}
          />
          <div className="flex min-w-0 flex-1">{options}</div>
          {actions}
          <Button
            variant="primary"
            icon={ArrowUp}
            aria-label="Send"
            busy={send.isPending}
            disabled={!canSend}
            onClick={submit}
          />
        </div>
      </div>
    </div>
  );
}

import { clsx } from "clsx";
import { Check, Copy } from "lucide-react";
import { type ReactNode, useState } from "react";
import { count } from "@/lib/format";
import { Button, IconButton } from "./button";
import { toast } from "./toast";

const MOST_SHOWN = 20_000;
const JSON_TOKEN = /("(?:[^"\\]|\\.)*":?|\b(?:true|false|null)\b|-?\d[\d.e+-]*)/;

export function CopyButton({ text, label = "Copy" }: { text: string; label?: string }) {
  const [isCopied, setCopied] = useState(false);
  async function copy() {
    try {
      await navigator.clipboard.writeText(text);
      setCopied(true);
      setTimeout(() => setCopied(false), 1500);
    } catch {
      toast.error("The browser refused to copy. Select the text instead.");
    }
  }
  return <IconButton size="sm" label={isCopied ? "Copied" : label} icon={isCopied ? Check : Copy} onClick={copy} />;
}

type Props = { text: string; className?: string; paint?: (text: string) => ReactNode };

export function Code({ text, className, paint = (plain) => plain }: Props) {
  const [isWhole, setWhole] = useState(false);
  const isCut = !isWhole && text.length > MOST_SHOWN;
  return (
    <div className={clsx("relative min-w-0 rounded-md border bg-canvas", className)}>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: a keyboard must be able to scroll it */}
      <pre tabIndex={0} className="max-h-96 overflow-auto whitespace-pre-wrap py-2.5 pr-10 pl-3 text-xs leading-5">
        {isWhole ? text : paint(text.slice(0, MOST_SHOWN))}
      </pre>
      {isCut && (
        <Button size="sm" className="m-2" onClick={() => setWhole(true)}>
          Show all {count(text.length)} characters
        </Button>
      )}
      <div className="absolute top-1.5 right-1.5">
        <CopyButton text={text} />
      </div>
    </div>
  );
}

function paintJson(text: string): ReactNode {
  return text.split(JSON_TOKEN).map((piece, at) => {
    if (at % 2 === 0) return piece;
    return (
      <span key={at} className={piece.endsWith(":") ? "text-muted" : piece[0] === '"' ? "text-ink" : "text-accent"}>
        {piece}
      </span>
    );
  });
}

export function Json({ value, className }: { value: unknown; className?: string }) {
  return <Code text={JSON.stringify(value, null, 2) ?? "null"} className={className} paint={paintJson} />;
}

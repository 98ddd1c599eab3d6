import type { Schemas } from "@/api/client";
import { sentenceFor } from "@/lib/errors";
import { isObject, type JsonObject, parseJson, unmask } from "@/lib/json";
import { Code, Json } from "@/ui/code";
import { Notice } from "@/ui/notice";

const PICTURES = ["image/png", "image/jpeg", "image/gif", "image/webp"];

export function Outcome({ call }: { call: Schemas["CallPublic"] }) {
  const { status, error, result } = call;
  const content = Array.isArray(result?.content) ? result.content : [];
  return (
    <>
      {status === "unknown" && (
        <Notice tone="bad" title="This call may have run">
          It was sent, and no result came back. It will not be sent again, so check on the server before you repeat it.
        </Notice>
      )}
      {error && status !== "unknown" && (
        <Notice tone={status === "failed" ? "bad" : "neutral"}>{sentenceFor(error)}</Notice>
      )}
      {content.length > 0 ? <Content parts={content} /> : result && <Json value={result.structuredContent ?? result} />}
    </>
  );
}

/** What the server last said of a call that it runs as a task. */
export function TaskProgress({ call }: { call: Schemas["CallPublic"] }) {
  if (!call.progress || call.waiting_on.length > 0) return null;
  return (
    <span role="status" className="min-w-0 break-words text-muted text-xs">
      {unmask(call.progress.message ?? "The server is working on it.")}
    </span>
  );
}

/** The parts of an MCP result, or of a transcript's entry. */
export function Content({ parts }: { parts: unknown[] }) {
  return parts.map((part, at) => {
    if (isObject(part) && part.type === "text") return <Text key={at} text={String(part.text)} />;
    const picture = isObject(part) && pictureUrl(part);
    if (picture) return <img key={at} src={picture} alt="From the tool" className="max-h-80 rounded-md border" />;
    return <Json key={at} value={part} />;
  });
}

export function pictureUrl(part: JsonObject): string | undefined {
  const type = String(part.media_type ?? part.mimeType);
  return part.type === "image" && PICTURES.includes(type) ? `data:${type};base64,${part.data}` : undefined;
}

function Text({ text }: { text: string }) {
  try {
    if (/^\s*[[{]/.test(text)) return <Json value={parseJson(text)} />;
  } catch {
    // It only began like JSON.
  }
  return <Code text={text} />;
}

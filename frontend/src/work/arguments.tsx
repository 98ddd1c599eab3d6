import { isObject, type JsonObject, unmask } from "@/lib/json";
import { Code } from "@/ui/code";

const LONG = 600;

/** A call's arguments, for a person to read. Nothing is left out, and text stays text. */
export function Arguments({ values }: { values: JsonObject }) {
  const entries = Object.entries(values);
  if (entries.length === 0) return <p className="text-[13px] text-muted">No arguments</p>;
  return (
    <dl className="grid grid-cols-1 gap-x-5 text-[13px] sm:grid-cols-[fit-content(11rem)_minmax(0,1fr)] sm:gap-y-1.5">
      {entries.map(([name, value]) => (
        <div key={name} className="group contents">
          <dt className="wrap-anywhere min-w-16 text-muted max-sm:mt-2 max-sm:text-xs max-sm:group-first:mt-0">
            {unmask(name)}
          </dt>
          <dd>
            <Value value={value} />
          </dd>
        </div>
      ))}
    </dl>
  );
}

function Value({ value }: { value: unknown }) {
  if (typeof value === "string" && value.trim()) {
    const isLong = value.length > LONG || value.split("\n").length > 12;
    return isLong ? <Code text={unmask(value)} /> : <span className="whitespace-pre-wrap">{unmask(value)}</span>;
  }
  const brief = unmask(JSON.stringify(value));
  if (brief.length > 60 && (isObject(value) || Array.isArray(value))) {
    return <Code text={unmask(JSON.stringify(value, null, 2))} />;
  }
  return <code className="text-accent">{brief}</code>;
}

/** CONNECTION.TOOL, with the tool's own name standing out. */
export function ToolName({ tool }: { tool: string }) {
  const dot = tool.indexOf(".") + 1;
  return (
    <span className="wrap-anywhere font-mono text-[13px]">
      <span className="font-normal text-muted">{tool.slice(0, dot)}</span>
      <span className="font-semibold">{unmask(tool.slice(dot))}</span>
    </span>
  );
}

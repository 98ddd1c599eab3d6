import { type ReactNode, useState } from "react";
import { explain } from "@/api/client";
import { isObject, type JsonObject, parseJson } from "@/lib/json";
import { Field, Input, Select, Textarea } from "./field";
import { fieldsOf, fromText, type SchemaField, toText } from "./schema-fields";
import { Segments } from "./tabs";
import { toast } from "./toast";

const MODES = [
  { value: "form", label: "Form" },
  { value: "json", label: "JSON" },
] as const;

type Form = {
  fields: ReactNode;
  /** Switches between the fields and plain JSON, which can say whatever they cannot. */
  modes: ReactNode;
  /** Throws an error that names what is wrong. */
  read: () => JsonObject;
};

/** A form for the object that a JSON Schema describes. Values that are not touched come back exactly as given. */
export function useSchemaForm(schema: JsonObject, initial: JsonObject = {}): Form {
  const [base, setBase] = useState(initial);
  const [edits, setEdits] = useState(new Map<string, string>());
  const [json, setJson] = useState<string | null>(null);
  const fields = fieldsOf(schema, base);
  const given = (name: string) => (Object.hasOwn(base, name) ? base[name] : undefined);

  function read(): JsonObject {
    if (json !== null) return readObject(json);
    const entries = fields.map((field) => {
      const edit = edits.get(field.name);
      return [field.name, edit === undefined ? given(field.name) : fromText(field, edit)];
    });
    return Object.fromEntries(entries.filter(([, value]) => value !== undefined));
  }

  function switchTo(mode: "form" | "json") {
    try {
      const values = read();
      setBase(values);
      setEdits(new Map());
      setJson(mode === "json" ? JSON.stringify(values, null, 2) : null);
    } catch (error) {
      toast.error(explain(error));
    }
  }

  return {
    read,
    modes: <Segments label="Edit as" value={json === null ? "form" : "json"} options={MODES} onChange={switchTo} />,
    fields:
      json === null ? (
        fields.map((field) => (
          <Control
            key={field.name}
            field={field}
            text={edits.get(field.name) ?? toText(field, given(field.name))}
            isAsGiven={!edits.has(field.name) && given(field.name) !== undefined}
            onChange={(text) => setEdits(new Map(edits).set(field.name, text))}
          />
        ))
      ) : (
        <Textarea
          aria-label="JSON"
          className="font-mono text-xs"
          spellCheck={false}
          value={json}
          onChange={(event) => setJson(event.target.value)}
        />
      ),
  };
}

function readObject(text: string): JsonObject {
  let value: unknown;
  try {
    value = parseJson(text);
  } catch (error) {
    throw new Error(`This is not valid JSON: ${explain(error)}`);
  }
  if (!isObject(value)) throw new Error("The JSON must be an object, in braces.");
  return value;
}

type ControlProps = { field: SchemaField; text: string; isAsGiven: boolean; onChange: (text: string) => void };

function Control({ field, text, isAsGiven, onChange }: ControlProps) {
  const shared = {
    value: text,
    // An empty text that was given is a value.
    required: field.isRequired && !isAsGiven,
    onChange: (event: { target: { value: string } }) => onChange(event.target.value),
  };
  const fallback = toText(field, field.fallback ?? undefined);
  const label = (
    <>
      {field.title}
      {field.isRequired && <span className="ml-0.5 font-normal text-muted text-xs"> required</span>}
    </>
  );
  return (
    <Field label={label} hint={field.description}>
      {field.kind === "choice" ? (
        <Select {...shared}>
          <option value="">{fallback ? `Default (${String(field.fallback)})` : "Choose…"}</option>
          {field.choices.map(({ value, label }, at) => (
            <option key={at} value={toText(field, value)}>
              {label}
            </option>
          ))}
        </Select>
      ) : field.kind === "number" ? (
        <Input inputMode="decimal" placeholder={fallback} {...shared} />
      ) : field.kind === "text" ? (
        <Textarea rows={1} className="min-h-8!" placeholder={fallback} {...shared} />
      ) : (
        <Textarea className="font-mono text-xs" spellCheck={false} placeholder={fallback || "JSON"} {...shared} />
      )}
    </Field>
  );
}

import { isObject, type JsonObject, parseJson } from "@/lib/json";

export type SchemaField = {
  name: string;
  title: string;
  description?: string;
  isRequired: boolean;
  kind: "text" | "number" | "choice" | "json";
  choices: { value: unknown; label: string }[];
  fallback?: unknown;
};

const objectOr = (value: unknown): JsonObject => (isObject(value) ? value : {});
const listOr = (value: unknown): unknown[] => (Array.isArray(value) ? value : []);
const textOr = (value: unknown) => (typeof value === "string" ? value : undefined);

/** One for each property of the schema, and for each value that it does not mention. */
export function fieldsOf(schema: JsonObject, values: JsonObject): SchemaField[] {
  const properties = new Map(Object.entries(objectOr(schema.properties)));
  return [...new Set([...properties.keys(), ...Object.keys(values)])].map((name) => {
    const property = withoutNull(objectOr(properties.get(name)));
    const type = property.type ?? (Object.hasOwn(values, name) ? typeof values[name] : undefined);
    const choices = choicesOf(property, type);
    const kind = type === "string" ? "text" : type === "number" || type === "integer" ? "number" : "json";
    return {
      name,
      title: textOr(property.title) ?? name,
      description: textOr(property.description),
      isRequired: listOr(schema.required).includes(name),
      kind: choices.length ? "choice" : kind,
      choices,
      fallback: property.default,
    };
  });
}

function withoutNull(property: JsonObject): JsonObject {
  const others = listOr(property.anyOf).filter((option) => objectOr(option).type !== "null");
  return others.length === 1 ? { ...objectOr(others[0]), ...property } : property;
}

function choicesOf(property: JsonObject, type: unknown): SchemaField["choices"] {
  if (type === "boolean") return [true, false].map((value) => ({ value, label: value ? "Yes" : "No" }));
  const titled = listOr(property.oneOf).map(objectOr);
  if (titled.length && titled.every((option) => "const" in option)) {
    return titled.map((option) => ({ value: option.const, label: textOr(option.title) ?? String(option.const) }));
  }
  return listOr(property.enum).map((value) => ({ value, label: String(value) }));
}

export function toText(field: SchemaField, value: unknown): string {
  if (value === undefined) return "";
  return field.kind === "text" && typeof value === "string" ? value : JSON.stringify(value, null, 2);
}

/** Undefined leaves the field out. */
export function fromText(field: SchemaField, text: string): unknown {
  if (field.kind === "text") return text || undefined;
  if (!text.trim()) return undefined;
  try {
    return parseJson(text);
  } catch {
    throw new Error(`“${field.name}” must be ${field.kind === "number" ? "a number" : "valid JSON"}.`);
  }
}

import { expect, test } from "vitest";
import { fieldsOf, fromText, toText } from "./schema-fields";

test("each property, and each value without one, gets a field of its kind", () => {
  const properties = { note: { anyOf: [{ type: "string" }, { type: "null" }] }, open: { type: "boolean" }, tags: {} };
  const fields = fieldsOf({ properties, required: ["open"] }, { count: 1 });
  expect(fields.map(({ name, kind, isRequired }) => [name, kind, isRequired])).toEqual([
    ["note", "text", false],
    ["open", "choice", true],
    ["tags", "json", false],
    ["count", "number", false],
  ]);
});

test("values come back from their text unchanged", () => {
  const values = { text: "007", count: 0, open: false, tags: ["a"] };
  const read = fieldsOf({}, values).map((field) => [
    field.name,
    fromText(field, toText(field, values[field.name as keyof typeof values])),
  ]);
  expect(Object.fromEntries(read)).toEqual(values);
});

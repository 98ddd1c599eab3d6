import { type ChangeEvent, useState } from "react";
import { isSame } from "@/lib/edits";
import { isObject, type JsonObject, parseJson } from "@/lib/json";

type Typed = ChangeEvent<HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement>;
type Named<Values, Kind> = { [Name in keyof Values]: Values[Name] extends Kind ? Name : never }[keyof Values];

/** A form's values. Spread `text(name)`, `tick(name)` or, for a picker, `pick(name)` into a control. */
export function useForm<Values extends object>(initial: Values) {
  const [values, setValues] = useState(initial);
  const set = (name: keyof Values, value: unknown) => setValues((old) => ({ ...old, [name]: value }));
  return {
    values,
    isEdited: !isSame(values, initial),
    set: <Name extends keyof Values>(name: Name, value: Values[Name]) => set(name, value),
    text: (name: Named<Values, string>) => ({
      value: values[name] as string,
      onChange: (event: Typed) => set(name, event.target.value),
    }),
    pick: (name: Named<Values, string>) => ({
      value: values[name] as string,
      onChange: (value: string) => set(name, value),
    }),
    tick: (name: Named<Values, boolean>) => ({
      checked: values[name] as boolean,
      onChange: (event: ChangeEvent<HTMLInputElement>) => set(name, event.target.checked),
    }),
  };
}

export const orNull = (text: string) => text.trim() || null;

export const toggled = <Item>(items: readonly Item[], item: Item) =>
  items.includes(item) ? items.filter((other) => other !== item) : [...items, item];

/** Names with commas between them, or null when there is none. */
export function namesIn(text: string): string[] | null {
  const names = text.split(",").flatMap((name) => name.trim() || []);
  return names.length ? names : null;
}

/** Null for an empty field. Bad text throws an error that names the field. */
export function objectIn(label: string, text: string): JsonObject | null {
  if (!text.trim()) return null;
  let value: unknown;
  try {
    value = parseJson(text);
  } catch (error) {
    throw new Error(`“${label}” is not valid JSON. ${(error as Error).message}`);
  }
  if (!isObject(value)) throw new Error(`“${label}” must be a JSON object, in braces.`);
  return value;
}

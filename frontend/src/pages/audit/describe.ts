/** Puts a ledger entry into words. */

import type { Schemas } from "@/api/client";
import { isObject, type JsonObject } from "@/lib/json";

export type Entry = Schemas["EntryPublic"];

export const factsOf = ({ payload }: Pick<Entry, "payload">): JsonObject =>
  isObject(payload.facts) ? payload.facts : {};

const UNNAMED: Record<string, string> = { run: "An agent", sch: "A schedule", actor: "An outside program" };

/** For an actor who is no person with a name. The operator's people have none for a team's readers. */
export function actorLabel({ actor, actor_class, actor_name }: Pick<Entry, "actor" | "actor_class" | "actor_name">) {
  const [prefix = ""] = actor.split("_");
  if (prefix === "key") return actor_name ? `Key “${actor_name}”` : "A service key";
  if (prefix === "usr") return actor_class === "admin" ? "An admin" : "An erased user";
  return UNNAMED[prefix] ?? (actor_class === "admin" ? "An admin" : "The service");
}

function shown(value: unknown): string {
  if (typeof value === "boolean") return value ? "yes" : "no";
  return Array.isArray(value) ? value.join(", ") : String(value ?? "none").replaceAll("_", " ");
}

/** What an edit changed, as in `role: member → admin; email`. Null if the entry does not say. */
export function changesOf(entry: Pick<Entry, "payload">): string | null {
  const facts = factsOf(entry);
  const names = facts.changed ?? facts.fields;
  if (!Array.isArray(names)) return null;
  const previous = isObject(facts.previous) ? facts.previous : {};
  const describe = (name: string) =>
    name in previous ? `${shown(name)}: ${shown(previous[name])} → ${shown(facts[name])}` : shown(name);
  return names.map(describe).join("; ") || "nothing";
}

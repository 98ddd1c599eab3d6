import { expect, test } from "vitest";
import { actorLabel, changesOf } from "./describe";

test("a change gives old and new values only where the entry has them", () => {
  const facts = { role: "team_admin", changed: ["display_name", "role"], previous: { role: "member" } };
  expect(changesOf({ payload: { facts } })).toBe("display name; role: member → team admin");
  expect(changesOf({ payload: { facts: { changed: [] } } })).toBe("nothing");
  expect(changesOf({ payload: { facts: { role: "member" } } })).toBeNull();
});

test("a key cannot pass for a person", () => {
  expect(actorLabel({ actor: "key_1", actor_class: "admin", actor_name: "bob" })).toBe("Key “bob”");
});

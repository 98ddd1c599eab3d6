import { expect, test } from "vitest";
import { nameMeant, personLabel } from "./names";

test.each([
  ["Acme", ["acme-labs", "acme"], "acme"],
  ["Acme", ["acme", "Acme"], "Acme"],
  ["ACME", ["acme", "Acme"], undefined],
  ["acm", ["acme"], undefined],
  ["Mia@acme.test", ["console:mia@acme.test"], "console:mia@acme.test"],
  ["mia@acme.test", ["console:mia@acme.test", "mia@acme.test"], "mia@acme.test"],
])("%s among %j means %s", (text, names, meant) => {
  const candidates = names.map((name) => ({ name, display_name: null }));
  expect(nameMeant(text, candidates)).toBe(meant);
});

test("a person is called by their display name, or else their id without our prefix", () => {
  expect([personLabel("u1", "Mia"), personLabel("console:mia@acme.test")]).toEqual(["Mia", "mia@acme.test"]);
});

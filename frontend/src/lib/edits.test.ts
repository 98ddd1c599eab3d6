import { expect, test } from "vitest";
import { edited } from "./edits";

test("only changed fields are sent, each with what it was", () => {
  const saved = { name: "a", team: "acme", budget: { turns: 1, cost: 2 } };
  const fields = { name: "b", team: null, budget: { cost: 2, turns: 1 }, role: undefined };
  expect(edited(saved, fields)).toEqual({ name: "b", team: null, expected: { name: "a", team: "acme" } });
});

test("a secret is sent, and nothing is expected of it", () => {
  expect(edited({ name: "a" }, { token: "t" })).toEqual({ token: "t", expected: {} });
});

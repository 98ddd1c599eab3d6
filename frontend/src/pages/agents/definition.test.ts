import { expect, test } from "vitest";
import { changes, valuesOf } from "./definition";

const withOther = (fields: object) => ({ ...valuesOf(), other: JSON.stringify(fields) });

test("a field that is taken out of Advanced goes back to its default", () => {
  const before = withOther({ rules: [{ tool: "*", effect: "allow" }], allow_tools: ["a.*"], output_repairs: 3 });
  expect(changes(before, withOther({ output_repairs: 3 }))).toEqual({ rules: [], allow_tools: null });
});

test("only what was edited is sent", () => {
  const before = withOther({ deny_tools: ["a.*"] });
  expect(changes(before, { ...before, skills: "one, two" })).toEqual({ skills: ["one", "two"] });
});

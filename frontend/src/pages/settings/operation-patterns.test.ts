import { expect, test } from "vitest";
import { chosenBy, type Operation, patternsFor } from "./operation-patterns";

const all = [
  ["issues/list", "issues"],
  ["issues/get", "issues", "search"],
  ["search.code", "search"],
  ["searchXcode", "a*"],
  ["about", "a*"],
  ["me", "account"],
].map(([name, ...tags]) => ({ name, tags }) as Operation);

test("every choice becomes patterns that choose exactly it", () => {
  for (const before of [null, ["search*"], ["search.*", "gone"], ["*"]]) {
    for (let bits = 0; bits < 2 ** all.length; bits++) {
      const chosen = all.filter((_, at) => bits & (1 << at));
      expect(chosenBy(patternsFor(new Set(chosen), all, before), all)).toEqual(chosen);
    }
  }
});

test("a pattern that still fits is kept, and only * is a wildcard in it", () => {
  const chosen = new Set(chosenBy(["search.*", "me"], all));
  expect(patternsFor(chosen, all, ["search.*"])).toEqual(["search.*", "me"]);
});

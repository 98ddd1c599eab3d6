import { expect, test } from "vitest";
import { differences } from "./differences";

const SIGNS = { same: " ", added: "+", removed: "-" };

function shown(before: unknown, after: unknown) {
  return differences({ field: before }, { field: after })[0]?.lines.map((line) =>
    line.kind === "skipped"
      ? `${line.count} skipped`
      : SIGNS[line.kind] + line.pieces.map(({ text, isChanged }) => (isChanged ? `[${text}]` : text)).join(""),
  );
}

test("fields that are equal are left out, whatever the order of their keys", () => {
  const found = differences({ budget: { a: 1, b: 2 }, memory: false }, { budget: { b: 2, a: 1 }, memory: true });
  expect(found.map(({ field }) => field)).toEqual(["memory"]);
});

test("a rewritten line marks its changed words, and distant lines are folded", () => {
  const text = (middle: string) => [..."abcde", middle, ..."fgh"].join("\n");
  expect(shown(text("Never refund orders."), text("Always refund orders."))).toEqual([
    ...["3 skipped", " d", " e", "-[Never] refund orders.", "+[Always] refund orders."],
    ...[" f", " g", " h"],
  ]);
});

test("a list has a line for each item", () => {
  const rule = { tool: "a.*", effect: "deny" };
  expect(shown(["a", rule], ["a"])).toEqual([" a", '-{"tool":"a.*","effect":"deny"}']);
});

test("no list, which means every tool, differs from an empty one", () => {
  expect(shown([], null)).toEqual(["-([none])", "+([default])"]);
});

test("a first text is only added", () => {
  expect(shown("", "One.\nTwo.")).toEqual(["+One.", "+Two."]);
});

import { expect, test } from "vitest";
import { duration, money } from "./format";
import { unmask } from "./json";

test("an unknown or a tiny cost is not shown as zero", () => {
  expect([null, "0", "0.00001", "0.1234", "1234.5"].map(money)).toEqual([
    "Unknown",
    "$0.00",
    "<$0.0001",
    "$0.1234",
    "$1,234.50",
  ]);
});

test("a duration never has 60 seconds beside its minutes", () => {
  expect([12, 1500, 119_600].map(duration)).toEqual(["12 ms", "1.5 s", "2 min 0 s"]);
});

test("characters that hide or reorder text are spelt out, and joiners stay", () => {
  expect(unmask("a\u202eb\u200dc\n")).toBe("a⟨U+202E⟩b\u200dc\n");
});

import { expect, test } from "vitest";
import { SENTENCES } from "./error-sentences";
import { plain, sentenceFor } from "./errors";
import { dateTime } from "./format";

test.each([
  ["There is no skill `a`. GET /v1/skills lists them.", "There is no skill “a”."],
  [`The quota quo_${"a".repeat(30)} is used up.`, "The quota is used up."],
  ["A team may add 5 users (DEPUTIZE_MAX_TEAM_USERS). Erase some.", "A team may add 5 users. Erase some."],
  ["It resets at 2030-01-02 03:04 UTC.", `It resets at ${dateTime("2030-01-02T03:04Z")}.`],
])("%s", (detail, words) => expect(plain(detail)).toBe(words));

test("a sentence takes the cause from the message, as text", () => {
  const detail = "There is already `$& {detail}`. Change it with PATCH /v1/teams/{team}.";
  expect(sentenceFor({ code: "name_taken", detail })).toBe("There is already “$& {detail}”. Choose another name.");
});

test("an unknown code still gets words", () => {
  expect(sentenceFor({ code: "constructor", detail: "It broke." })).toBe("It broke.");
  expect(sentenceFor({ code: "new", detail: "POST /v1/teams first." })).toContain("try again");
});

test("no sentence speaks of the API or a terminal", () => {
  const forProgrammers = /\/v1|`|\b(GET|POST|PUT|PATCH|DELETE)\b|Deputize-|DEPUTIZE_|terminal/;
  expect(Object.values(SENTENCES).filter((sentence) => forProgrammers.test(sentence))).toEqual([]);
});

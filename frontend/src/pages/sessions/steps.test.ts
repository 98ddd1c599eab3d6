import { expect, test } from "vitest";
import { type ModelRequest, stepsOf } from "./steps";

const NONE = { requests: [], calls: [], approvals: [], children: [] };
const request = (id: string, start: number, duration_ms: number | null, hasFailed = false) =>
  ({
    id,
    model: "a:b",
    created_at: new Date(start).toISOString(),
    duration_ms,
    error: hasFailed ? { code: "model_error", detail: "" } : null,
  }) as ModelRequest;
const spans = (end: number, ...requests: ModelRequest[]) =>
  stepsOf({ start: 0, end }, { ...NONE, requests }).map(({ kind, start, end }) => `${kind} ${start}-${end}`);

test("a long gap is a wait, and a short one only before a retry", () => {
  expect(spans(5400, request("1", 5000, 100, true), request("2", 5200, 50), request("3", 5300, 50))).toEqual([
    "wait 0-5000",
    "request 5000-5100",
    "wait 5100-5200",
    "request 5200-5250",
    "request 5300-5350",
  ]);
});

test("a request with no duration lasts until the next one, or the end", () => {
  expect(spans(9000, request("1", 0, null), request("2", 4000, null))).toEqual(["request 0-4000", "request 4000-9000"]);
});

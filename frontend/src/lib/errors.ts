/** The one place where an error, refused just now or stored on a run, call or connection, becomes words for a person. */

import { SENTENCES } from "./error-sentences";
import { dateTime } from "./format";

export type Problem = { code: string; detail: string };

const API_INSTRUCTION =
  /\b(GET|POST|PUT|PATCH|DELETE) (\/|it\b)|\bDeputize-(User|Team)\b|Idempotency-Key|X-Request-Id|\?\w+=true/;
const ID = /,? ?\(?`?\b[a-z]{2,8}_[0-9a-f]{30}\b`?\)?/g;
const SETTING = / \([^()]*DEPUTIZE_\w+\)/g;
const TIME = /\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:\d\d| UTC)/g;

const sentencesIn = (text: string) => text.split(/(?<=[.?!]) (?=[A-Z`])/);

function localTime(text: string): string {
  const time = text.replace(" UTC", "Z").replace(" ", "T");
  return Number.isNaN(Date.parse(time)) ? text : dateTime(time);
}

/** A message of the API without what only a programmer can use: requests to send, our ids, backticks and UTC. */
export function plain(detail: string): string {
  return sentencesIn(detail)
    .filter((sentence) => !API_INSTRUCTION.test(sentence))
    .join(" ")
    .replace(ID, "")
    .replace(SETTING, "")
    .replace(TIME, localTime)
    .replace(/`([^`]*)`/g, "“$1”");
}

/** Only what happened, for a page that links to the fix. */
export const causeOf = ({ detail }: Problem) => plain(sentencesIn(detail)[0] ?? "");

/** For a consent that failed on a connection that still works. The API's advice is for one that does not. */
export const reconnectFailure = (problem: Problem) => `${causeOf(problem)} The earlier sign-in is still in use.`;

/** What happened, and what to do about it. Empty when there is no error. */
export function sentenceFor(problem: Problem | null | undefined): string {
  if (!problem) return "";
  const { code, detail } = problem;
  const template = Object.hasOwn(SENTENCES, code) ? (SENTENCES[code] as string) : "{detail}";
  const parts = { cause: causeOf(problem), detail: plain(detail) };
  const filled = template.replace(/\{(cause|detail)\}/g, (_, name: keyof typeof parts) => parts[name]);
  return filled.trim() || "That did not work. Reload the page, and try again.";
}

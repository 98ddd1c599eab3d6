"""Puts what a run or a call waits for to the person at the terminal."""

from collections.abc import Callable

from app.cli import consent, forms
from app.cli.api import Api, ApiError, path
from app.cli.asking import Moot, NoAnswer, ask, at_terminal, choose
from app.cli.output import Json, command, exactly, one_line, tell

_WAIT = dict.fromkeys(("w", "wait", "l", "leave"), "wait")
_YES = ("y", "yes")
_NO = ("n", "no")
_DECISIONS = dict.fromkeys((*_YES, "a", "approve"), "approve") | dict.fromkeys((*_NO, "d", "deny"), "deny") | _WAIT
_ANSWERS = dict.fromkeys((*_YES, "accept"), "accept") | dict.fromkeys((*_NO, "decline"), "decline") | _WAIT
_SETTLED_ELSEWHERE = ("already_decided", "not_awaiting_input")


class Attendant:
    """`work_path` is the run's or the call's."""

    def __init__(self, api: Api, work_path: str) -> None:
        self._api, self._path = api, work_path

    def read(self, **params: object) -> Json:
        work: Json = self._api.patiently(lambda: self._api.get(self._path, **params))
        return work

    def attend(self, waits: list[Json]) -> bool:
        """False if any was left waiting."""
        answered = [self._attend(wait) for wait in waits]
        return all(answered)

    def advise(self, work: Json, follow: str) -> None:
        tell("It goes on waiting, at no cost.", "warn")
        for wait in work["waiting_on"]:
            if wait["type"] == "approval":
                tell(f"  Approve  {command('approvals', 'approve', wait['approval_id'])}")
                tell(f"  Deny     {command('approvals', 'deny', wait['approval_id'], '--note', 'WHY')}")
            elif wait["type"] == "authorization":
                tell(f"  Connect  {command('connect', self._connection(wait)['name'])}")
        has_question = any(wait["type"] == "input" for wait in work["waiting_on"])
        tell(f"  {'Answer' if has_question else 'Follow'}   {follow}")

    def _attend(self, wait: Json) -> bool:
        def is_open() -> bool:
            try:
                return wait in self._api.get(self._path)["waiting_on"]
            except ApiError as error:
                if error.is_outage:
                    return True
                raise

        handlers = {"approval": self._decide, "input": self._answer, "authorization": self._reconnect}
        if wait["type"] not in handlers:
            return False
        try:
            if is_open():
                handlers[wait["type"]](wait, is_open)
        except NoAnswer:
            return not is_open()
        except Moot:
            tell("That was settled elsewhere.", "dim")
        except ApiError as error:
            if error.status not in (403, 409, 424):
                raise
            tell(str(error), "warn")
            return error.code in _SETTLED_ELSEWHERE or not is_open()
        return True

    def _decide(self, wait: Json, is_open: Callable[[], bool]) -> None:
        its_path = path("approvals", wait["approval_id"])
        approval = self._api.patiently(lambda: self._api.get(its_path))
        tell(f"\n{one_line(approval['tool'])} needs approval. {one_line(approval['reason'])}", "warn")
        tell(_indented(exactly(approval["arguments"], indent=2)))
        decision, note = choose("Approve? [y]es, [n]o, [w]ait:", _DECISIONS, is_open)
        if decision == "wait":
            raise NoAnswer
        if decision == "deny" and not note and at_terminal():
            note = ask("Why? (optional):", is_open)
        self._api.patiently(lambda: self._api.post(f"{its_path}/{decision}", {"note": note or None}))

    def _answer(self, wait: Json, is_open: Callable[[], bool]) -> None:
        tell(f"\n{self._connection(wait)['name']} asks:", "warn")
        tell(_indented(wait["prompt"] or ""))
        if wait["url"]:
            tell(f"  {one_line(wait['url'])}", "bold")
        question = "Done with that page?" if wait["url"] else "Answer?"
        while True:
            action, _ = choose(f"{question} [y]es, [n]o to decline, [w]ait:", _ANSWERS, is_open)
            if action == "wait":
                raise NoAnswer
            content = forms.fill(wait["schema"], is_open) if action == "accept" and wait["schema"] else None
            if self._send_answer(wait, {"action": action, "content": content, "key": wait["key"]}):
                return

    def _send_answer(self, wait: Json, answer: Json) -> bool:
        try:
            self._api.patiently(lambda: self._api.post(path("calls", wait["call_id"], "input"), answer))
        except ApiError as error:
            if error.code != "invalid_input":
                raise
            tell(one_line(error.detail), "warn")
            return False
        return True

    def _reconnect(self, wait: Json, is_open: Callable[[], bool]) -> None:
        connection = self._connection(wait)
        why = (connection["last_error"] or {}).get("detail", "")
        tell(f"\n{connection['name']} needs authorization. {one_line(why)}", "warn")
        if connection["auth_type"] not in ("oauth", "none"):
            raise NoAnswer  # It needs a new key, which `connect` takes.
        choices = dict.fromkeys(_YES, "connect") | dict.fromkeys(_NO, "wait") | _WAIT
        if choose("Connect it now? [y]es, [w]ait:", choices, is_open)[0] == "wait":
            raise NoAnswer
        started = self._api.patiently(lambda: self._api.post(path("connections", connection["id"], "authorize")))
        _, problem = consent.obtain(self._api, started, is_wanted=is_open)
        if problem and is_open():
            tell(one_line(problem["detail"]), "bad")
            raise NoAnswer

    def _connection(self, wait: Json) -> Json:
        connection: Json = self._api.patiently(lambda: self._api.get(path("connections", wait["connection_id"])))
        return connection


def _indented(text: str) -> str:
    return "\n".join(f"  {line}" for line in text.split("\n"))

"""Follows a run or a call to its end: prints its progress, and prompts for whatever it waits for."""

import re
import time
from collections.abc import Callable
from contextlib import closing

from app.calls.approval_text import describe_approval
from app.cli import connecting
from app.cli.api import Api, ApiError, path
from app.cli.inputs import AnsweredElsewhere, NoAnswer, ask, choose, fill_form, stdin_is_terminal
from app.cli.output import (
    Exit,
    Style,
    format_usage,
    one_line,
    result_text,
    shell_command,
    show,
    show_json,
    show_stderr,
    terminal_width,
    visible_json,
)
from app.core.jsontext import Json

_WAIT = dict.fromkeys(("w", "wait", "l", "leave"), "wait")
_HOST = dict.fromkeys(("h", "host"), "host")
_YES = ("y", "yes")
_NO = ("n", "no")
_DECISIONS = dict.fromkeys((*_YES, "a", "approve"), "approve") | dict.fromkeys((*_NO, "d", "deny"), "deny") | _WAIT
_ANSWERS = dict.fromkeys((*_YES, "accept"), "accept") | dict.fromkeys((*_NO, "decline"), "decline") | _WAIT
_PROGRESS_SECONDS = 2
_ALREADY_ANSWERED_CODES = ("already_decided", "not_awaiting_input")
_FINAL_STATUS_LABELS = {
    "completed": "Completed",
    "failed": "Failed",
    "cancelled": "Cancelled",
    "budget_exceeded": "Out of budget",
}


class WaitPrompter:
    """Prompts for the approvals, answers and reconnections that the run or call at `work_path` waits for."""

    def __init__(self, api: Api, work_path: str) -> None:
        self._api, self._path = api, work_path

    def read(self, **params: object) -> Json:
        work: Json = self._api.retry(self._api.get, self._path, **params)
        return work

    def follow_call(self, call: Json) -> Json:
        """Returns the call when it has finished, or was left waiting."""
        shown = None
        while not call["finished_at"] and self.prompt_all(call["waiting_on"]):
            if call["progress"] and shown != (line := _progress_line(call["tool"], call["progress"]["message"])):
                show_stderr(shown := line, "dim")
            call = self.read(wait=_PROGRESS_SECONDS)
        return call

    def prompt_all(self, waits: list[Json]) -> bool:
        """Returns False if any was left unanswered."""
        answered = [self._prompt(wait) for wait in waits]
        return all(answered)

    def show_next_steps(self, work: Json, follow: str) -> None:
        show_stderr("It goes on waiting, at no cost.", "warn")
        for wait in work["waiting_on"]:
            if wait["type"] == "approval":
                show_stderr(f"  Approve  {shell_command('approvals', 'approve', wait['approval_id'])}")
                show_stderr(f"  Deny     {shell_command('approvals', 'deny', wait['approval_id'], '--note', 'WHY')}")
            elif wait["type"] == "authorization":
                who = "  (by an admin of your team)" if wait["needs_team_admin"] else ""
                names = [self._connection(wait)["name"]] if wait["connection_id"] else _name_and_server(wait)
                show_stderr(f"  Connect  {shell_command('connect', *names)}{who}")
                show_stderr(f"  Or open  {one_line(wait['url'])}")
        has_question = any(wait["type"] == "input" for wait in work["waiting_on"])
        show_stderr(f"  {'Answer' if has_question else 'Follow'}   {follow}")

    def _prompt(self, wait: Json) -> bool:
        def is_open() -> bool:
            try:
                return wait in self._api.get(self._path)["waiting_on"]
            except ApiError as error:
                if error.is_outage:
                    return True
                raise

        handlers = {
            "approval": self._prompt_approval,
            "input": self._prompt_input,
            "authorization": self._prompt_reconnect if wait["connection_id"] else self._prompt_connect,
        }
        if wait["type"] not in handlers:
            return False
        try:
            if is_open():
                handlers[wait["type"]](wait, is_open)
        except NoAnswer:
            return not is_open()
        except AnsweredElsewhere:
            show_stderr("That was settled elsewhere.", "dim")
        except ApiError as error:
            if error.status not in (403, 409, 424):
                raise
            show_stderr(str(error), "warn")
            return error.code in _ALREADY_ANSWERED_CODES or not is_open()
        return True

    def _prompt_approval(self, wait: Json, is_open: Callable[[], bool]) -> None:
        approval_path = path("approvals", wait["approval_id"])
        approval = self._api.retry(self._api.get, approval_path)
        show_stderr(f"\n{one_line(approval['tool'])} needs approval.", "warn")
        for line in describe_approval(approval):
            show_stderr(f"  {line}")
        show_stderr(_indented(visible_json(approval["arguments"], indent=2)))
        question, choices = "Approve? [y]es, [n]o, [w]ait:", _DECISIONS
        if hosts := one_line(", ".join(approval["new_hosts"])):
            question, choices = f"{question[:-1]}, [h]ost to approve and stop asking about {hosts}:", choices | _HOST
        decision, note = choose(question, choices, is_open)
        if decision == "wait":
            raise NoAnswer
        if decision == "deny" and not note and stdin_is_terminal():
            note = ask("Why? (optional):", is_open)
        action, remembered = ("approve", {"remember": "host"}) if decision == "host" else (decision, {})
        self._api.retry(self._api.post, f"{approval_path}/{action}", {"note": note or None} | remembered)

    def _prompt_input(self, wait: Json, is_open: Callable[[], bool]) -> None:
        show_stderr(f"\n{self._connection(wait)['name']} asks:", "warn")
        show_stderr(_indented(wait["prompt"] or ""))
        if wait["url"]:
            show_stderr(f"  {one_line(wait['url'])}", "bold")
        question = "Done with that page?" if wait["url"] else "Answer?"
        while True:
            action, _ = choose(f"{question} [y]es, [n]o to decline, [w]ait:", _ANSWERS, is_open)
            if action == "wait":
                raise NoAnswer
            content = fill_form(wait["schema"], is_open) if action == "accept" and wait["schema"] else None
            if self._send_answer(wait, {"action": action, "content": content, "key": wait["key"]}):
                return

    def _send_answer(self, wait: Json, answer: Json) -> bool:
        try:
            self._api.retry(self._api.post, path("calls", wait["call_id"], "input"), answer)
        except ApiError as error:
            if error.code != "invalid_input":
                raise
            show_stderr(one_line(error.detail), "warn")
            return False
        return True

    def _prompt_reconnect(self, wait: Json, is_open: Callable[[], bool]) -> None:
        connection = self._connection(wait)
        why = (connection["last_error"] or {}).get("detail", "")
        show_stderr(f"\n{connection['name']} needs authorization. {one_line(why)}", "warn")
        if not connection["can_manage"] or connection["auth_type"] not in ("oauth", "none"):
            raise NoAnswer  # It needs an admin of the team, or a new key, which `connect` takes.
        _confirm_connecting(is_open)
        self._get_consent(self._api.retry(self._api.post, path("connections", connection["id"], "authorize")), is_open)

    def _prompt_connect(self, wait: Json, is_open: Callable[[], bool]) -> None:
        show_stderr(f"\nThe run needs {one_line(wait['server'])}, which is not connected.", "warn")
        _confirm_connecting(is_open)
        name, server = _name_and_server(wait)
        try:
            made = connecting.create_or_renew(self._api, name, server, None, None)
        except ApiError as error:  # It may need a key, or another name, which `connect` takes.
            show_stderr(one_line(error.detail), "bad")
            raise NoAnswer from None
        if made["authorize_url"]:
            self._get_consent(made, is_open)
        elif made["status"] != "connected":
            raise NoAnswer

    def _get_consent(self, started: Json, is_open: Callable[[], bool]) -> None:
        _, problem = connecting.wait_for_consent(self._api, started, is_needed=is_open)
        if problem and is_open():
            show_stderr(one_line(problem["detail"]), "bad")
            raise NoAnswer

    def _connection(self, wait: Json) -> Json:
        connection: Json = self._api.retry(self._api.get, path("connections", wait["connection_id"]))
        return connection


def _confirm_connecting(is_open: Callable[[], bool]) -> None:
    choices = dict.fromkeys(_YES, "connect") | dict.fromkeys(_NO, "wait") | _WAIT
    if choose("Connect it now? [y]es, [w]ait:", choices, is_open)[0] == "wait":
        raise NoAnswer


def _name_and_server(wait: Json) -> list[str]:
    """A name for a new connection, and the listed server that the wait is for."""
    return [re.sub(r"[^a-z0-9]+", "-", wait["server"].lower()), wait["server"]]


def _progress_line(tool: str, message: str | None) -> str:
    return one_line(f"… {tool} {message or 'is running as a task.'}", terminal_width())


def _indented(text: str) -> str:
    return "\n".join(f"  {line}" for line in text.split("\n"))


class _RunPrinter:
    """Prints a run's events. The model's text goes to stdout, and the rest to stderr."""

    def __init__(self, *, quiet: bool) -> None:
        self._quiet = quiet
        self._attempt, self._shown = "", ""
        self._mid_line = False

    def print_event(self, kind: str, data: Json) -> None:
        if self._quiet:
            return
        match kind:
            case "text.delta":
                self._print_text(data, (self._shown if data["attempt_id"] == self._attempt else "") + data["text"])
            case "text.snapshot":
                self._print_text(data, data["text"])
            case "message.completed":
                self._print_text(data, data["text"])
                self._shown = ""
                self.end_line()
            case "retry":
                self._print_status(f"Trying the model again. {data['error']['detail']}", "warn")
                self._shown = ""
            case "tool.started":
                self._print_status(f"→ {data['tool']} {visible_json(data['arguments'])}", "dim", truncate=True)
            case "tool.progress":
                self._print_status(_progress_line(data["tool"], data["message"]), "dim")
            case "tool.result" if data["status"] == "succeeded":
                took = "" if data["duration_ms"] is None else f" ({data['duration_ms']:,} ms)"
                self._print_status(f"✓ {data['tool']}{took} {result_text(data['result'])}", "dim", truncate=True)
            case "tool.result":
                why = one_line(result_text(data["result"]) or (data["error"] or {}).get("detail", ""), 400)
                self._print_status(f"✗ {data['tool']} ({data['status']}) {why}", "bad")

    def end_line(self) -> None:
        if self._mid_line:
            self._mid_line = False
            show()

    def _print_text(self, data: Json, text: str) -> None:
        """Prints the new part of the turn's text. Printed text cannot be erased, so a retry starts again below it."""
        if self._shown and (data["attempt_id"] != self._attempt or not text.startswith(self._shown)):
            self._print_status("That answer was cut short, and starts again.", "warn")
            self._shown = ""
        if new := text[len(self._shown) :]:
            show(new.removesuffix("\r"), end="")  # Its line feed is in the next piece.
            self._mid_line = not new.endswith("\n")
        self._attempt, self._shown = data["attempt_id"], text

    def _print_status(self, text: str, style: Style, *, truncate: bool = False) -> None:
        self.end_line()
        show_stderr(one_line(text, terminal_width() if truncate else None), style)


def follow_run(api: Api, run_id: str, *, as_json: bool) -> Exit:
    """Prints a run as it happens. Returns when it has ended, or was left waiting."""
    prompter, printer = WaitPrompter(api, path("runs", run_id)), _RunPrinter(quiet=as_json)
    polled_at = 0.0
    try:
        with closing(api.events(path("runs", run_id, "events"), printer.end_line)) as events:
            for event in events:
                if event is None and time.monotonic() < polled_at + 1:
                    continue  # Keep-alives queue up during a prompt.
                if event is None or event["type"] == "run.waiting":
                    run = prompter.read()
                    # A replayed event may name waits that have ended. A keep-alive means that the replay is over.
                    waits = [wait for wait in run["waiting_on"] if not event or _is_in_event(wait, event["data"])]
                    if waits:
                        printer.end_line()
                    if not prompter.prompt_all(waits):
                        break
                    polled_at = time.monotonic()
                elif event["type"] == "run.finished":
                    break
                else:
                    printer.print_event(event["type"], event["data"])
    finally:
        printer.end_line()
    run = prompter.read()
    if run["status"] not in _FINAL_STATUS_LABELS:
        prompter.show_next_steps(run, shell_command("run", "--follow", run_id))
    return show_run_summary(run, as_json=as_json)


def show_run_summary(run: Json, *, as_json: bool) -> Exit:
    status = run["status"]
    code = Exit.OK if status == "completed" else Exit.FAILED if status in _FINAL_STATUS_LABELS else Exit.WAITING
    if as_json:
        show_json(run)
        return code
    show_stderr()
    for warning in run["warnings"]:
        show_stderr(one_line(warning["detail"]), "warn")
    if run["error"] and status != "cancelled":
        show_stderr(one_line(f"{run['error']['detail']} ({run['error']['code']})"), "bad")
    show_stderr(f"{run['id']} · session {run['session_id']} · {run['model']}", "dim")
    show_stderr(
        f"{_FINAL_STATUS_LABELS.get(status, 'So far')}: {format_usage(run['usage'])}",
        "bad" if code == Exit.FAILED else "bold",
    )
    return code


def _is_in_event(wait: Json, waiting: Json) -> bool:
    return any(all(wait[key] == each.get(key) for key in ("type", "call_id")) for each in waiting["waiting_on"])

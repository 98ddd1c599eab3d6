"""Shows a run as it happens. The model's text goes to stdout, and the rest to stderr."""

import time
from contextlib import closing

from app.cli.api import Api, path
from app.cli.attending import Attendant
from app.cli.output import Exit, Json, Style, command, exactly, one_line, show, show_json, tell, terminal_width
from app.cli.wording import result_text, usage_line

_ENDINGS = {"completed": "Completed", "failed": "Failed", "cancelled": "Cancelled", "budget_exceeded": "Out of budget"}


class Narrator:
    def __init__(self, *, quiet: bool) -> None:
        self._quiet = quiet
        self._attempt, self._shown = "", ""
        self._mid_line = False

    def narrate(self, kind: str, data: Json) -> None:
        if self._quiet:
            return
        match kind:
            case "text.delta":
                self._catch_up(data, (self._shown if data["attempt_id"] == self._attempt else "") + data["text"])
            case "text.snapshot":
                self._catch_up(data, data["text"])
            case "message.completed":
                self._catch_up(data, data["text"])
                self._shown = ""
                self.end_line()
            case "retry":
                self._note(f"Trying the model again. {data['error']['detail']}", "warn")
                self._shown = ""
            case "tool.started":
                self._note(f"→ {data['tool']} {exactly(data['arguments'])}", "dim", cut=True)
            case "tool.result" if data["status"] == "succeeded":
                took = "" if data["duration_ms"] is None else f" ({data['duration_ms']:,} ms)"
                self._note(f"✓ {data['tool']}{took} {result_text(data['result'])}", "dim", cut=True)
            case "tool.result":
                why = one_line(result_text(data["result"]) or (data["error"] or {}).get("detail", ""), 400)
                self._note(f"✗ {data['tool']} ({data['status']}) {why}", "bad")

    def end_line(self) -> None:
        if self._mid_line:
            self._mid_line = False
            show()

    def _catch_up(self, data: Json, text: str) -> None:
        """Prints what is new in the turn's text. A terminal cannot take back what an abandoned attempt said."""
        if self._shown and (data["attempt_id"] != self._attempt or not text.startswith(self._shown)):
            self._note("That answer was cut short, and starts again.", "warn")
            self._shown = ""
        if new := text[len(self._shown) :]:
            show(new.removesuffix("\r"), end="")  # Its line feed is in the next piece.
            self._mid_line = not new.endswith("\n")
        self._attempt, self._shown = data["attempt_id"], text

    def _note(self, text: str, style: Style, *, cut: bool = False) -> None:
        self.end_line()
        tell(one_line(text, terminal_width() if cut else None), style)


def follow(api: Api, run_id: str, *, as_json: bool) -> Exit:
    """Returns when the run has ended, or was left waiting."""
    attendant, narrator = Attendant(api, path("runs", run_id)), Narrator(quiet=as_json)
    looked_at = 0.0
    try:
        with closing(api.events(path("runs", run_id, "events"), narrator.end_line)) as events:
            for event in events:
                if event is None and time.monotonic() < looked_at + 1:
                    continue  # These pile up while a person thinks.
                if event is None or event["type"] == "run.waiting":
                    run = attendant.read()
                    # Replayed history names waits that are long over. An idle stream has caught up.
                    waits = [wait for wait in run["waiting_on"] if not event or _is_among(wait, event["data"])]
                    if waits:
                        narrator.end_line()
                    if not attendant.attend(waits):
                        break
                    looked_at = time.monotonic()
                elif event["type"] == "run.finished":
                    break
                else:
                    narrator.narrate(event["type"], event["data"])
    finally:
        narrator.end_line()
    run = attendant.read()
    if run["status"] not in _ENDINGS:
        attendant.advise(run, command("run", "--follow", run_id))
    return report(run, as_json=as_json)


def report(run: Json, *, as_json: bool) -> Exit:
    status = run["status"]
    code = Exit.OK if status == "completed" else Exit.FAILED if status in _ENDINGS else Exit.WAITING
    if as_json:
        show_json(run)
        return code
    tell()
    for warning in run["warnings"]:
        tell(one_line(warning["detail"]), "warn")
    if run["error"] and status != "cancelled":
        tell(one_line(f"{run['error']['detail']} ({run['error']['code']})"), "bad")
    tell(f"{run['id']} · session {run['session_id']} · {run['model']}", "dim")
    tell(f"{_ENDINGS.get(status, 'So far')}: {usage_line(run['usage'])}", "bad" if code == Exit.FAILED else "bold")
    return code


def _is_among(wait: Json, waiting: Json) -> bool:
    return any(all(wait[key] == each.get(key) for key in ("type", "call_id")) for each in waiting["waiting_on"])

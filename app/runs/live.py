"""A turn's text while it streams. It travels on the bus and never touches SQL."""

from collections.abc import Iterator
from contextlib import contextmanager

from app.agent.prompt import Delta
from app.core import jsontext
from app.core.runtime import Runtime
from app.runs.models import Run
from app.runs.schemas import TextDelta, TextSnapshot, ThinkingDelta, ToolCallDelta
from app.work.events import EventData


class LiveTurn:
    """Numbers its deltas, so that a reader who missed one knows to ask for a snapshot."""

    def __init__(self, rt: Runtime, run: Run, attempt_id: str, *, shown: bool) -> None:
        self._rt = rt
        self._shown = shown
        self._run = run
        self._attempt_id = attempt_id
        self._deltas: list[Delta] = []
        self._envelope = {
            "user": run.user,
            "team": run.team,
            "run_id": run.id,
            "session_id": run.session_id,
            "metadata": run.meta,
            "origin": run.origin,
        }

    def add(self, delta: Delta) -> None:
        text, index = jsontext.clean(delta.text), len(self._deltas)
        self._deltas.append(Delta(delta.kind, text))
        if delta.kind == "tool_call":
            self._publish(ToolCallDelta(attempt_id=self._attempt_id, text=text, tool_name=delta.tool_name), index)
        else:
            shape = TextDelta if delta.kind == "text" else ThinkingDelta
            self._publish(shape(attempt_id=self._attempt_id, text=text), index)

    def text(self, *kinds: str) -> str:
        return "".join(delta.text for delta in self._deltas if delta.kind in kinds)

    def publish_snapshot(self) -> None:
        if self._deltas:
            snapshot = TextSnapshot(attempt_id=self._attempt_id, text=self.text("text"), thinking=self.text("thinking"))
            self._publish(snapshot, len(self._deltas) - 1)

    def _publish(self, data: EventData, index: int) -> None:
        if not self._shown:
            return
        message = {"index": index, "live": {"type": data.type, **self._envelope, "data": data.model_dump()}}
        self._rt.bus.publish(self._run.id, message)
        self._rt.bus.publish(self._run.user_id, message)


class LiveTurns:
    """The turns that stream in this process, by run."""

    def __init__(self, rt: Runtime) -> None:
        self._rt = rt
        self._turns: dict[str, LiveTurn] = {}

    @contextmanager
    def streaming(self, run: Run, attempt_id: str, *, shown: bool) -> Iterator[LiveTurn]:
        turn = self._turns[run.id] = LiveTurn(self._rt, run, attempt_id, shown=shown)
        try:
            yield turn
        finally:
            if self._turns.get(run.id) is turn:
                del self._turns[run.id]

    def publish_snapshot(self, run_id: str) -> None:
        if turn := self._turns.get(run_id):
            turn.publish_snapshot()

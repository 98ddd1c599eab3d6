"""Holds a ledger to a checkpoint that was saved elsewhere.

Both list their chains in byte order, so they are compared in one pass.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from app.ledger.checks import Fault, PublicKeys, Tally, Walk, check_signed
from app.ledger.format import Line, owners_of


@dataclass(frozen=True)
class Head:
    chain: str
    step: int
    hash: str
    time: str


class SavedHeads:
    """The heads in `lines` that bear on `scope`: its `user_id`, `team_id`, `from` and `to`."""

    def __init__(
        self, lines: Iterable[Line | None] | None, keys: PublicKeys, scope: Mapping[str, str | None], tally: Tally
    ) -> None:
        self._scope, self._tally = scope, tally
        self._heads = filter(self._in_scope, () if lines is None else _heads_in(lines, keys))
        self._next = next(self._heads, None)
        self._current: Head | None = None

    def begin(self, walk: Walk) -> None:
        self._pass_chains(before=walk.chain)
        self._current = head = self._next if self._next and self._next.chain == walk.chain else None
        if head:
            self._next = next(self._heads, None)
            if head.step < walk.step and self._from_start(head):
                raise Fault("gap", "The saved checkpoint has this step, but the chain begins later.", *_place(head))
        self.passing(walk)

    def passing(self, walk: Walk) -> None:
        head = self._current
        if head and head.step == walk.step:
            if head.hash != walk.hash:
                detail = "The saved checkpoint has another hash here. This step or an earlier one was replaced."
                raise Fault("rewritten", detail, *_place(head))
            self._tally.saved_heads += 1

    def end(self, walk: Walk) -> None:
        head = self._current
        if head and head.step > walk.step and self._before_end(head):
            raise walk.fault("missing_tail", f"The chain ends here, but the saved checkpoint has step {head.step}.")

    def finish(self) -> None:
        self._pass_chains(before=None)

    def _pass_chains(self, *, before: str | None) -> None:
        while (head := self._next) and (before is None or head.chain < before):
            if self._from_start(head) and self._before_end(head):
                raise Fault("missing_chain", "The saved checkpoint has this chain, and it is gone.", *_place(head))
            self._next = next(self._heads, None)

    def _in_scope(self, head: Head) -> bool:
        user_id, team_id = owners_of(head.chain)
        return self._scope["user_id"] in (None, user_id) and self._scope["team_id"] in (None, team_id)

    def _from_start(self, head: Head) -> bool:
        return head.time >= (self._scope.get("from") or "")

    def _before_end(self, head: Head) -> bool:
        end = self._scope.get("to")
        return end is None or head.time < end


def _place(head: Head) -> tuple[str, int]:
    return head.chain, head.step


def _heads_in(lines: Iterable[Line | None], keys: PublicKeys) -> Iterator[Head]:
    """Only closing checkpoints count, so an earlier export also serves."""
    previous: Line | None = None
    for line in lines:
        if line is None:
            raise Fault("malformed", "In the saved checkpoint: a line is not a JSON object.")
        if line.get("type") == "entry" or line.get("position") == "opening":
            continue
        try:
            check_signed("checkpoint", line, keys)
        except Fault as fault:
            raise Fault(fault.reason, f"In the saved checkpoint: {fault.detail}") from None
        expected = (previous["series"], previous["part"] + 1) if previous else (line["series"], 1)
        if (line["series"], line["part"]) != expected:
            raise Fault("gap", "In the saved checkpoint: a part is missing or foreign. Keep each in a file of its own.")
        yield from (Head(**head) for head in line["heads"])
        previous = line
    if previous is None or not previous["last"]:
        raise Fault("missing_tail", "In the saved checkpoint: its last part is missing.")

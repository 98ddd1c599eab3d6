"""Scans an export, a line at a time."""

from collections.abc import Iterable, Iterator

from app.ledger.checks import Fault, PublicKeys, Tally, Walk, check_signed
from app.ledger.format import Line
from app.ledger.saved import SavedHeads

Numbered = tuple[int, Line | None]
"""A line's number in its file, and its object if it holds one."""


class ExportScan:
    def __init__(self, lines: Iterable[Numbered], keys: PublicKeys) -> None:
        self.tally = Tally()
        self.opening: Line | None = None
        """The first checkpoint, which says what was exported and when."""
        self._lines: Iterator[Numbered] = iter(lines)
        self._keys = keys
        self._number: int | None = None

    def run(self, saved: Iterable[Line | None] | None = None) -> Fault | None:
        try:
            self._scan(saved)
        except Fault as fault:
            fault.line = self._number
            return fault
        return None

    def _scan(self, saved_lines: Iterable[Line | None] | None) -> None:
        self.opening = opening = self._checkpoint("opening", 1)
        self._number = None
        saved = SavedHeads(saved_lines, self._keys, opening["scope"], self.tally)
        while True:
            walks = [self._chain(span, opening["spans"], saved) for span in opening["spans"]]
            closing = self._checkpoint("closing", opening["part"])
            for walk, head in zip(walks, closing["heads"], strict=True):
                if (walk.chain, walk.step, walk.hash) != (head["chain"], head["step"], head["hash"]):
                    detail = "The closing checkpoint has another head for this chain."
                    raise Fault("rewritten", detail, walk.chain, walk.step)
            if closing["last"]:
                break
            opening = self._checkpoint("opening", opening["part"] + 1)
        if self._next() is not None:
            raise Fault("malformed", "A line follows the last checkpoint, which does not cover it.")
        saved.finish()

    def _chain(self, span: Line, spans: list[Line], saved: SavedHeads) -> Walk:
        walk = Walk(span["chain"], span["first_step"] - 1, span["prev_hash"])
        saved.begin(walk)
        while walk.step < span["last_step"]:
            numbered = self._next()
            if numbered is None or _is_past(walk.chain, numbered[1], spans):
                raise walk.fault("missing_tail", f"The chain stops here, but should reach step {span['last_step']}.")
            walk.take(numbered[1], self._keys)
            self.tally.entries += 1
            saved.passing(walk)
        saved.end(walk)
        self.tally.chains += 1
        return walk

    def _checkpoint(self, position: str, part: int) -> Line:
        numbered = self._next()
        if numbered is None:
            raise Fault("missing_tail", "The file ends before its last checkpoint.")
        line = numbered[1]
        if line is None:
            raise Fault("malformed", "The line is not a JSON object, or repeats a name.")
        if line.get("type") == "entry":
            raise Fault("gap", f"An entry stands where the {position} checkpoint should be.")
        check_signed("checkpoint", line, self._keys)
        if (line["series"], line["position"], line["part"]) != ((self.opening or line)["series"], position, part):
            raise Fault("gap", f"Another checkpoint stands where the {position} one of part {part} should be.")
        return line

    def _next(self) -> Numbered | None:
        numbered = next(self._lines, None)
        self._number = numbered[0] if numbered else None
        return numbered


def _is_past(chain: str, line: Line | None, spans: list[Line]) -> bool:
    """Whether the line belongs after `chain`: it is a checkpoint, or in another of the part's chains."""
    if line is None or line.get("chain") == chain:
        return False
    return line.get("type") == "checkpoint" or any(span["chain"] == line.get("chain") for span in spans)

"""Verifies chains, checkpoints and exported files. It needs no database or settings; scan.py reads the database."""

import io
import json
from collections.abc import Generator, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import BinaryIO, Literal

from app.core.errors import SetupError
from app.ledger import format

FaultReason = Literal[
    "gap",
    "wrong_previous_hash",
    "changed_content",
    "bad_signature",
    "unknown_key",
    "missing_tail",
    "missing_chain",
    "rewritten",
    "malformed",
    "wrong_index",
]

PublicKeys = Mapping[str, str]
"""By key id, in hex."""


NumberedLine = tuple[int, format.Line | None]
"""A line's number in its file, and its object if it holds one."""


# Far above any line that we write. It bounds the memory that a file of one endless line can take.
_MAX_LINE_LENGTH = 4 * 1024 * 1024


@dataclass
class LedgerFault(Exception):
    """The first problem that a verification found."""

    reason: FaultReason
    detail: str
    chain: str | None = None
    step: int | None = None
    line: int | None = None


@dataclass
class VerifiedCounts:
    """What a verification has checked so far."""

    chains: int = 0
    entries: int = 0
    saved_heads: int = 0


def _check_signed(domain: Literal["entry", "checkpoint"], line: format.Line, keys: PublicKeys) -> None:
    key_id = line.get("key_id")
    if not isinstance(key_id, str) or key_id not in keys:
        raise LedgerFault("unknown_key", f"The {domain} names a key that is not among the public keys.")
    if line.get("version") != format.VERSION:
        raise LedgerFault(
            "changed_content", f"The {domain} is not in format {format.VERSION}. It was changed, or is from later."
        )
    try:
        hash = format.hash_of(domain, line)
    except (ValueError, RecursionError):
        hash = None
    if hash is None or hash != line.get("hash"):
        raise LedgerFault("changed_content", f"The {domain}'s fields do not give its hash.")
    if not format.is_signed(keys[key_id], hash, line.get("signature")):
        raise LedgerFault("bad_signature", f"The signature on the {domain} is not that of its key.")


@dataclass
class ChainVerifier:
    """Verifies one chain's entries in order, and keeps only the step and hash that it has reached."""

    chain: str
    step: int
    hash: str

    def check_next(self, entry: format.Line | None, keys: PublicKeys) -> format.Line:
        if entry is None:
            raise self.fault("malformed", "The entry is not a JSON object, or repeats a name.")
        if entry.get("step") != self.step + 1:
            raise self.fault("gap", "Another step stands here. An entry was dropped, repeated or moved.")
        if entry.get("prev_hash") != self.hash:
            raise self.fault("wrong_previous_hash", "The entry does not follow from the one before it.")
        try:
            _check_signed("entry", entry, keys)
        except LedgerFault as fault:
            raise self.fault(fault.reason, fault.detail) from None
        if entry["chain"] != self.chain:
            raise self.fault("gap", "An entry of another chain stands here.")
        if entry["kind"] == format.STATEMENT and not _actor_signed(entry):
            raise self.fault("bad_signature", "The statement was not signed by the actor whose chain this is.")
        self.step, self.hash = entry["step"], entry["hash"]
        return entry

    def fault(self, reason: FaultReason, detail: str) -> LedgerFault:
        """A fault at the next step."""
        return LedgerFault(reason, detail, self.chain, self.step + 1)


def _actor_signed(entry: format.Line) -> bool:
    try:
        public_key, signature, statement = (entry["payload"][name] for name in ("public_key", "signature", "statement"))
        signed = format.statement_hash(entry["chain"], entry["step"], entry["prev_hash"], statement)
        is_theirs = entry["chain"].partition("@")[0] == format.fingerprint("actor", public_key)
        return is_theirs and format.is_signed(public_key, signed, signature)
    except (KeyError, TypeError, ValueError):
        return False


@dataclass(frozen=True)
class _SavedHead:
    chain: str
    step: int
    hash: str
    time: str


class SavedHeads:
    """Compares chains with the heads of a checkpoint that was saved elsewhere.

    Both list their chains in byte order, so one pass is enough. Only the heads within `scope` count: its `user_id`,
    `team_id`, `from` and `to`.
    """

    def __init__(
        self,
        lines: Iterable[format.Line | None] | None,
        keys: PublicKeys,
        scope: Mapping[str, str | None],
        counts: VerifiedCounts,
    ) -> None:
        self._scope, self._counts = scope, counts
        self._heads = filter(self._in_scope, () if lines is None else _heads_in(lines, keys))
        self._next = next(self._heads, None)
        self._current: _SavedHead | None = None

    def begin(self, verifier: ChainVerifier) -> None:
        self._skip_chains(before=verifier.chain)
        self._current = head = self._next if self._next and self._next.chain == verifier.chain else None
        if head:
            self._next = next(self._heads, None)
            if head.step < verifier.step and self._from_start(head):
                raise LedgerFault(
                    "gap", "The saved checkpoint has this step, but the chain begins later.", *_chain_and_step(head)
                )
        self.check_step(verifier)

    def check_step(self, verifier: ChainVerifier) -> None:
        head = self._current
        if head and head.step == verifier.step:
            if head.hash != verifier.hash:
                detail = "The saved checkpoint has another hash here. This step or an earlier one was replaced."
                raise LedgerFault("rewritten", detail, *_chain_and_step(head))
            self._counts.saved_heads += 1

    def end(self, verifier: ChainVerifier) -> None:
        head = self._current
        if head and head.step > verifier.step and self._before_end(head):
            raise verifier.fault("missing_tail", f"The chain ends here, but the saved checkpoint has step {head.step}.")

    def finish(self) -> None:
        self._skip_chains(before=None)

    def _skip_chains(self, *, before: str | None) -> None:
        while (head := self._next) and (before is None or head.chain < before):
            if self._from_start(head) and self._before_end(head):
                raise LedgerFault(
                    "missing_chain", "The saved checkpoint has this chain, and it is gone.", *_chain_and_step(head)
                )
            self._next = next(self._heads, None)

    def _in_scope(self, head: _SavedHead) -> bool:
        user_id, team_id = format.owners_of(head.chain)
        return self._scope["user_id"] in (None, user_id) and self._scope["team_id"] in (None, team_id)

    def _from_start(self, head: _SavedHead) -> bool:
        return head.time >= (self._scope.get("from") or "")

    def _before_end(self, head: _SavedHead) -> bool:
        end = self._scope.get("to")
        return end is None or head.time < end


def _chain_and_step(head: _SavedHead) -> tuple[str, int]:
    return head.chain, head.step


def _heads_in(lines: Iterable[format.Line | None], keys: PublicKeys) -> Iterator[_SavedHead]:
    """Only closing checkpoints count, so an earlier export also serves."""
    previous: format.Line | None = None
    for line in lines:
        if line is None:
            raise LedgerFault("malformed", "In the saved checkpoint: a line is not a JSON object.")
        if line.get("type") == "entry" or line.get("position") == "opening":
            continue
        try:
            _check_signed("checkpoint", line, keys)
        except LedgerFault as fault:
            raise LedgerFault(fault.reason, f"In the saved checkpoint: {fault.detail}") from None
        expected = (previous["series"], previous["part"] + 1) if previous else (line["series"], 1)
        if (line["series"], line["part"]) != expected:
            raise LedgerFault(
                "gap", "In the saved checkpoint: a part is missing or foreign. Keep each in a file of its own."
            )
        yield from (_SavedHead(**head) for head in line["heads"])
        previous = line
    if previous is None or not previous["last"]:
        raise LedgerFault("missing_tail", "In the saved checkpoint: its last part is missing.")


class ExportVerifier:
    """Verifies an export, a line at a time."""

    def __init__(self, lines: Iterable[NumberedLine], keys: PublicKeys) -> None:
        self.counts = VerifiedCounts()
        self.opening: format.Line | None = None
        """The first checkpoint, which says what was exported and when."""
        self._lines: Iterator[NumberedLine] = iter(lines)
        self._keys = keys
        self._number: int | None = None

    def run(self, saved: Iterable[format.Line | None] | None = None) -> LedgerFault | None:
        try:
            self._scan(saved)
        except LedgerFault as fault:
            fault.line = self._number
            return fault
        return None

    def _scan(self, saved_lines: Iterable[format.Line | None] | None) -> None:
        self.opening = opening = self._checkpoint("opening", 1)
        self._number = None
        saved = SavedHeads(saved_lines, self._keys, opening["scope"], self.counts)
        while True:
            verifiers = [self._chain(span, opening["spans"], saved) for span in opening["spans"]]
            closing = self._checkpoint("closing", opening["part"])
            for verifier, head in zip(verifiers, closing["heads"], strict=True):
                if (verifier.chain, verifier.step, verifier.hash) != (head["chain"], head["step"], head["hash"]):
                    detail = "The closing checkpoint has another head for this chain."
                    raise LedgerFault("rewritten", detail, verifier.chain, verifier.step)
            if closing["last"]:
                break
            opening = self._checkpoint("opening", opening["part"] + 1)
        if self._next() is not None:
            raise LedgerFault("malformed", "A line follows the last checkpoint, which does not cover it.")
        saved.finish()

    def _chain(self, span: format.Line, spans: list[format.Line], saved: SavedHeads) -> ChainVerifier:
        verifier = ChainVerifier(span["chain"], span["first_step"] - 1, span["prev_hash"])
        saved.begin(verifier)
        while verifier.step < span["last_step"]:
            numbered = self._next()
            if numbered is None or _is_past(verifier.chain, numbered[1], spans):
                raise verifier.fault(
                    "missing_tail", f"The chain stops here, but should reach step {span['last_step']}."
                )
            verifier.check_next(numbered[1], self._keys)
            self.counts.entries += 1
            saved.check_step(verifier)
        saved.end(verifier)
        self.counts.chains += 1
        return verifier

    def _checkpoint(self, position: str, part: int) -> format.Line:
        numbered = self._next()
        if numbered is None:
            raise LedgerFault("missing_tail", "The file ends before its last checkpoint.")
        line = numbered[1]
        if line is None:
            raise LedgerFault("malformed", "The line is not a JSON object, or repeats a name.")
        if line.get("type") == "entry":
            raise LedgerFault("gap", f"An entry stands where the {position} checkpoint should be.")
        _check_signed("checkpoint", line, self._keys)
        if (line["series"], line["position"], line["part"]) != ((self.opening or line)["series"], position, part):
            raise LedgerFault("gap", f"Another checkpoint stands where the {position} one of part {part} should be.")
        return line

    def _next(self) -> NumberedLine | None:
        numbered = next(self._lines, None)
        self._number = numbered[0] if numbered else None
        return numbered


def _is_past(chain: str, line: format.Line | None, spans: list[format.Line]) -> bool:
    """Whether the line belongs after `chain`: it is a checkpoint, or in another of the part's chains."""
    if line is None or line.get("chain") == chain:
        return False
    return line.get("type") == "checkpoint" or any(span["chain"] == line.get("chain") for span in spans)


def read_lines(file: BinaryIO) -> Generator[NumberedLine, None, None]:
    """Skips blank lines, and joins an object that was indented over several."""
    with _as_text(file) as text:
        numbered = enumerate(iter(lambda: text.readline(_MAX_LINE_LENGTH), ""), start=1)
        for number, line in numbered:
            if line.strip() == "{":
                line = _rest_of_object(line, numbered)
            if line := line.strip(" \t\n\x1a"):
                yield number, format.read_line(line)


def read_public_keys(file: BinaryIO, name: str) -> PublicKeys:
    try:
        with _as_text(file) as text:
            document = json.loads(text.read(_MAX_LINE_LENGTH).rstrip("\x1a"))
        listed = [key["public_key"] for key in (document["data"] if isinstance(document, dict) else document)]
        if listed and all(len(bytes.fromhex(key)) == 32 for key in listed):
            return {format.fingerprint("lk", key): key for key in listed}
    except (ValueError, KeyError, TypeError, RecursionError):
        pass
    raise SetupError(f"{name} holds no public keys. Save the reply of GET /v1/ledger/keys in it.")


def _rest_of_object(first: str, numbered: Iterator[tuple[int, str]]) -> str:
    joined = io.StringIO()
    joined.write(first)
    for _, line in numbered:
        joined.write(line)
        if line.startswith(first.partition("{")[0] + "}") or joined.tell() > _MAX_LINE_LENGTH:
            break
    return joined.getvalue()


def _as_text(file: BinaryIO) -> io.TextIOWrapper:
    buffered = io.BufferedReader(file)  # type: ignore[type-var]
    return io.TextIOWrapper(buffered, json.detect_encoding(buffered.peek(4)[:4]), errors="replace")

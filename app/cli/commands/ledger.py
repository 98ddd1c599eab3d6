"""`deputize ledger`: checks an export with no service, database or settings."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import asdict
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, BinaryIO

import typer

from app.core.errors import SetupError

if TYPE_CHECKING:
    from app.ledger.verification import ExportVerifier, LedgerFault, NumberedLine

group = typer.Typer(no_args_is_help=True)


@group.callback()
def ledger() -> None:
    """Work with the signed ledger."""


@group.command()
def verify(
    file: Annotated[Path, typer.Argument(help="What GET /v1/ledger/export gave.", readable=False)],
    keys: Annotated[Path, typer.Option(help="What GET /v1/ledger/keys gave.", readable=False)],
    checkpoint: Annotated[Path | None, typer.Option(help="A checkpoint saved earlier.", readable=False)] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the verdict as JSON.")] = False,
) -> None:
    """Check an export offline. Exits 0 if it is intact, 1 if it was tampered with, and 2 if it cannot be checked."""
    try:
        scan, fault = _scan(file, keys, checkpoint)
    except OSError as error:
        raise SetupError(f"Cannot read {error.filename or file}: {error.strerror}. Check the path.") from None
    if checkpoint and not fault and not scan.counts.saved_heads:
        raise SetupError(
            f"{file} is whole in itself, but {checkpoint} has no head that it can be compared with. "
            "Use a checkpoint of the same user or team, or export a period that takes in the checkpoint's time."
        )
    covered = {"scope": scan.opening and scan.opening["scope"], "exported_at": scan.opening and scan.opening["time"]}
    report = {"intact": fault is None, "fault": fault and asdict(fault), **asdict(scan.counts), **covered}
    if as_json:
        typer.echo(json.dumps(report, indent=2))
    else:
        typer.echo(_describe_fault(fault, checkpoint) if fault else _describe_intact(scan))
    raise typer.Exit(1 if fault else 0)


def _scan(file: Path, keys: Path, checkpoint: Path | None) -> tuple["ExportVerifier", "LedgerFault | None"]:
    from rich.console import Console
    from rich.progress import Progress

    from app.ledger.verification import ExportVerifier, read_public_keys

    with ExitStack() as stack:
        public = read_public_keys(stack.enter_context(keys.open("rb")), str(keys))
        saved = checkpoint and _signed_lines(stack, checkpoint, stack.enter_context(checkpoint.open("rb")))
        console = Console(stderr=True)
        progress = stack.enter_context(Progress(console=console, transient=True, disable=not console.is_terminal))
        export: BinaryIO = stack.enter_context(file.open("rb"))
        if size := file.stat().st_size:  # A pipe has none.
            export = progress.wrap_file(export, size, description="Verifying")
        scan = ExportVerifier(_signed_lines(stack, file, export), public)
        return scan, scan.run((line for _, line in saved) if saved else None)


def _signed_lines(stack: ExitStack, path: Path, file: BinaryIO) -> Iterator["NumberedLine"]:
    """The file's lines. A file with no signatures at its start is reported as the wrong file, not as tampering."""
    from app.ledger.verification import read_lines

    lines = stack.enter_context(closing(read_lines(file)))
    first = list(islice(lines, 5))
    if first and not any(line and "signature" in line for _, line in first):
        raise SetupError(
            f"{path} is neither a ledger export nor a checkpoint. If it holds an error, download it again."
        )
    return chain(first, lines)


def _describe_intact(scan: "ExportVerifier") -> str:
    tally, opening = scan.counts, scan.opening or {}
    limits = ", ".join(f"{name} {value}" for name, value in opening["scope"].items() if value)
    saved = f"Heads that match the saved checkpoint: {tally.saved_heads:,}." if tally.saved_heads else None
    return "\n".join(
        (
            f"Intact. Entries: {tally.entries:,}. Chains: {tally.chains:,}.",
            f"Exported at {opening['time']}, covering {limits or 'the whole ledger'}.",
            saved or "Add --checkpoint to show also that nothing was cut before the export was made.",
        )
    )


def _describe_fault(fault: "LedgerFault", checkpoint: Path | None) -> str:
    places = {"line": fault.line, "chain": fault.chain, "step": fault.step}
    where = ", ".join(f"{name} {value}" for name, value in places.items() if value is not None)
    lines = [f"TAMPERED: {fault.reason.replace('_', ' ')}{f' at {where}' if where else ''}.", fault.detail]
    if fault.reason == "unknown_key":
        lines.append("If the signing key was rotated, fetch the keys again.")
    if checkpoint and fault.reason in ("missing_tail", "missing_chain"):
        lines.append("If the export is older than the checkpoint, export again.")
    return "\n".join(lines)

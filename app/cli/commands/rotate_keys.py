import asyncio
from typing import TYPE_CHECKING, Annotated

import typer

from app.core.errors import SetupError

if TYPE_CHECKING:
    from app.core.rotation import Outcome
    from app.core.runtime import Runtime

_LISTED = 20


def rotate_keys(
    new_key: Annotated[bool, typer.Option("--new-key", help="First add a key to the data folder's file.")] = False,
    drop_old_keys: Annotated[
        bool, typer.Option("--drop-old-keys", help="Once nothing needs them, take the old keys out of that file.")
    ] = False,
) -> None:
    """Re-seal every stored secret under the first encryption key. The service can keep running."""
    try:
        finished = asyncio.run(_rotate(new_key=new_key, drop_old_keys=drop_old_keys))
    except KeyboardInterrupt:
        typer.echo("Interrupted, and nothing is lost. Keep every key, and run `deputize rotate-keys` again.", err=True)
        raise typer.Exit(130) from None
    raise typer.Exit(0 if finished else 1)


async def _rotate(*, new_key: bool, drop_old_keys: bool) -> bool:
    from app.accounts.backup import database_file
    from app.core import rotation
    from app.core.keyring import key_file
    from app.core.runtime import open_storage
    from app.core.settings import Settings

    settings = Settings.load()
    if settings.encryption_keys and (new_key or drop_old_keys):
        raise SetupError(
            "The keys come from DEPUTIZE_ENCRYPTION_KEYS, so add and drop them there, and leave this option out. "
            "Make a key with `openssl rand -base64 32`."
        )
    if not settings.on_postgres:
        database_file(settings)  # Opening would make an empty one, whose rotation would pass for the real one's.
    async with open_storage(settings) as rt:
        await rotation.require_every_key(rt)
        if new_key:
            await rotation.add_key_to_file(rt)
            typer.echo(f"Added the key {rt.sealer.key_ids[0]} to {key_file(settings)}. Back that file up.")
        if not await _everyone_has_the_key(rt):
            return False
        outcome = await _reseal(rt)
        typer.echo(f"Secrets re-sealed under the key {rt.sealer.key_ids[0]}: {outcome.resealed:,}.")
        if outcome.remaining:
            typer.echo(_unfinished(outcome), err=True)
        if outcome.remaining or not await _everyone_has_the_key(rt):
            return False
        if drop_old_keys and rt.sealer.key_ids[1:]:
            retired = await rotation.retire_old_keys(rt)
            typer.echo(f"Moved the old keys to {retired}. Only older backups need that file: keep it with them.")
        else:
            typer.echo(_next_step(rt))
        return True


async def _everyone_has_the_key(rt: "Runtime") -> bool:
    """A process with another first key might not open what we seal, and would go on sealing with its own."""
    from sqlalchemy import func
    from sqlmodel import col, select

    from app.core.db.columns import DatabaseClock
    from app.work.models import Holder

    key = rt.sealer.key_ids[0]
    is_behind = (col(Holder.expires_at) > DatabaseClock()) & col(Holder.sealing_key).is_distinct_from(key)
    behind = await rt.db.first(select(func.count()).where(is_behind))
    if behind:
        typer.echo(
            f"Running processes that do not yet seal with the key {key}: {behind}. "
            "Restart them with it first, keep every key, and then run `deputize rotate-keys`.",
            err=True,
        )
    return not behind


async def _reseal(rt: "Runtime") -> "Outcome":
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from app.core import rotation

    total = await rotation.count_stale(rt, rotation.sealed_columns())
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), disable=not total) as progress:
        bar = progress.add_task("Re-sealing", total=total)
        return await rotation.reseal_all(rt, lambda count: progress.advance(bar, count))


def _unfinished(outcome: "Outcome") -> str:
    if not outcome.unreadable:
        return "Something still seals with an old key. Keep every key, restart every process, and run this again."
    listed = "".join(f"\n  {place}" for place in sorted(outcome.unreadable)[:_LISTED])
    return (
        f"Secrets that are damaged, and were left as they are: {len(outcome.unreadable):,}.{listed}\n"
        "Keep every key. Restore those rows from a backup, or delete what they belong to, and run this again."
    )


def _next_step(rt: "Runtime") -> str:
    old, from_setting = ", ".join(rt.sealer.key_ids[1:]), bool(rt.settings.encryption_keys)
    if not old:
        how = "put a new one first in DEPUTIZE_ENCRYPTION_KEYS" if from_setting else "add --new-key"
        return f"That is the only key. To replace it, {how}."
    how = "keep only the first in DEPUTIZE_ENCRYPTION_KEYS" if from_setting else "run this with --drop-old-keys"
    return f"The old keys ({old}) may be dropped now: {how}. Older backups still need them."

"""The operator's commands: `doctor`, `invite`, `backup`, `mark-restored`, `move-database` and `rotate-keys`."""

import asyncio
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from app.cli.output import AsJson, Exit, Style, local_time, one_line, show, show_json, show_stderr
from app.core.errors import SetupError
from app.core.jsontext import Json

if TYPE_CHECKING:
    from app.core.deps import CoreServices
    from app.core.rotation import ResealResult
    from app.core.settings import Settings

_STATUS_STYLES: dict[str, Style] = {"ok": "good", "warning": "warn", "failed": "bad", "skipped": "dim"}
_MAX_LISTED_SECRETS = 20


def doctor(
    url: Annotated[
        str | None,
        typer.Argument(
            help="An MCP server's URL, an OpenAPI document's URL or file, or a name in the operator's list."
        ),
    ] = None,
    operations: Annotated[
        list[str] | None, typer.Option("--operation", help="For a document: a pattern over operation ids and tags.")
    ] = None,
    base_url: Annotated[str | None, typer.Option("--url", help="For a document: the API's base.")] = None,
    as_json: AsJson = False,
) -> None:
    """Check the set-up, or the steps of connecting to one server. Changes nothing, and needs no running service."""
    from app.cli.doctor_servers import inspect_server, show_operations

    report = asyncio.run(_check_set_up() if url is None else inspect_server(url.strip(), operations, base_url))
    if as_json:
        show_json(report)
    else:
        if report.get("api"):
            show_operations(report["api"])
        _show_steps(report["checks" if url is None else "steps"])
        if report["ok"] and url:
            scopes = f", with the scopes {' '.join(report['scopes'])}" if report["scopes"] else ""
            show(one_line(f"Nothing stands in the way of connecting. Authentication: {report['auth']}{scopes}."))
    raise typer.Exit(Exit.OK if report["ok"] else Exit.FAILED)


async def _check_set_up() -> Json:
    from app.cli.doctor import check_all

    checks = await check_all()
    return {"ok": all(check.status != "failed" for check in checks), "checks": [asdict(check) for check in checks]}


def _show_steps(steps: list[Json]) -> None:
    width = max(len(step["name"]) for step in steps) + 2
    for step in steps:
        first, *more = step["detail"].split("\n")
        if step["status"] != "ok":
            more += [f"Tried {attempt['url']}: {attempt['outcome']}" for attempt in step.get("attempts", ())]
        if step.get("setting"):
            more.append(f"The setting that would help: {step['setting']}")
        show(f"{step['status']:<9}", _STATUS_STYLES[step["status"]], end="")
        show(f"{step['name'].replace('_', ' '):<{width}}{one_line(first)}")
        for line in more:
            show(" " * (9 + width) + one_line(line))


def invite(
    email: Annotated[str, typer.Argument(help="Whom to invite. If they have an account, this resets its sign-in.")],
    role: Annotated[
        Literal["admin", "member", "approver", "auditor"] | None,
        typer.Option(help="Default: member, or the role that they have."),
    ] = None,
    team: Annotated[str | None, typer.Option(help="The team to put them in.")] = None,
    user: Annotated[str | None, typer.Option(help="Sign them in as this user of your application.")] = None,
    direct: Annotated[
        bool, typer.Option("--direct", help="Write to the database with the service's settings. Needs no key.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Invite someone to the console. The link is printed once, alone on stdout."""
    fields = {"email": email, "role": role, "team": team, "user": user}
    invitation = _invite_in_database(fields) if direct else _invite_through_api(fields)
    if as_json:
        show_json(invitation)
        return
    for warning in invitation["warnings"]:
        show_stderr(one_line(warning["detail"]))
    what = "resets the sign-in of" if invitation["resets"] else "makes an account for"
    rights = f", as {invitation['role']}" if invitation["role"] else ""
    expiry = local_time(invitation["expires_at"])
    show_stderr(one_line(f"This link {what} {invitation['email']}{rights}. It works once, until {expiry}."))
    show(invitation["url"])


def _invite_through_api(fields: Json) -> Json:
    from app.cli.api import Api

    api = Api.find()
    api.user = None
    invitation: Json = api.post("/v1/invitations", fields)
    return invitation


def _invite_in_database(fields: Json) -> Json:
    from pydantic import ValidationError

    from app.accounts import invitations
    from app.accounts.schemas import InvitationCreate
    from app.core.db.models import SYSTEM
    from app.core.errors import DeputizeError
    from app.core.settings import Settings
    from app.main import open_storage

    settings = Settings.load()
    _require_database(settings)

    async def create() -> Json:
        async with open_storage(settings) as services:
            return (await invitations.create(services, InvitationCreate(**fields), SYSTEM)).model_dump(mode="json")

    try:
        return asyncio.run(create())
    except ValidationError as error:
        raise SetupError(f"That {error.errors()[0]['loc'][0]} is not valid. Check its spelling and length.") from None
    except DeputizeError as error:
        raise SetupError(error.detail) from None


def backup(file: Annotated[Path, typer.Argument(help="A new file to write.")]) -> None:
    """Copy the one-machine database. The service may keep running."""
    from app.accounts.backup import write_backup
    from app.core.keyring import key_file
    from app.core.settings import Settings

    settings = Settings.load()
    write_backup(settings, file)
    keys = "DEPUTIZE_ENCRYPTION_KEYS" if settings.encryption_keys else key_file(settings)
    show(one_line(f"Wrote {file} ({file.stat().st_size:,} bytes)."))
    show(one_line(f"It does not open without the encryption keys. Keep {keys} too, in a different place."))


def mark_restored() -> None:
    """Tell a stopped service that its database is a restored copy, as after a disk snapshot."""
    from app.accounts import backup
    from app.core.settings import Settings
    from app.main import open_storage

    settings = Settings.load()
    _require_database(settings)

    async def record() -> dict[str, int]:
        async with open_storage(settings) as services:
            return await backup.mark_restored(services.db)

    marked = asyncio.run(record())
    show(f"Unfinished runs: {marked['runs']:,}. Unfinished calls: {marked['calls']:,}. They now ask before each write.")


def move_database(
    url: Annotated[
        str | None, typer.Argument(help="An empty PostgreSQL database. Default: DEPUTIZE_DATABASE_URL.")
    ] = None,
    skip_ledger_check: Annotated[
        bool, typer.Option("--skip-ledger-check", help="Move the ledger as it is, even if it does not verify.")
    ] = False,
) -> None:
    """Copy the one-machine database into PostgreSQL, and verify the copy. Stop the service first."""
    from app.cli.move import CommitUnclear, move
    from app.core.db.copying import CopyFailed

    unchanged = "Nothing was moved, and neither database has changed."
    try:
        asyncio.run(move(url, check_ledger=not skip_ledger_check))
    except (KeyboardInterrupt, asyncio.CancelledError):
        show_stderr(f"Interrupted. {unchanged}")
        raise typer.Exit(Exit.INTERRUPTED) from None
    except CopyFailed as error:
        show_stderr(f"{error}\n{unchanged}", "bad")
        raise typer.Exit(Exit.FAILED) from None
    except CommitUnclear as error:
        show_stderr(str(error), "bad")
        raise typer.Exit(Exit.FAILED) from None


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
        raise typer.Exit(Exit.INTERRUPTED) from None
    raise typer.Exit(Exit.OK if finished else Exit.FAILED)


async def _rotate(*, new_key: bool, drop_old_keys: bool) -> bool:
    from app.core import rotation
    from app.core.keyring import key_file
    from app.core.settings import Settings
    from app.main import open_storage

    settings = Settings.load()
    if settings.encryption_keys and (new_key or drop_old_keys):
        raise SetupError(
            "The keys come from DEPUTIZE_ENCRYPTION_KEYS, so add and drop them there, and leave this option out. "
            "Make a key with `openssl rand -base64 32`."
        )
    _require_database(settings)
    async with open_storage(settings) as services:
        await rotation.require_every_key(services)
        if new_key:
            services = await rotation.add_key_to_file(services)
            typer.echo(f"Added the key {services.sealer.key_ids[0]} to {key_file(settings)}. Back that file up.")
        if not await _all_processes_use_new_key(services):
            return False
        outcome = await _reseal(services)
        typer.echo(f"Secrets re-sealed under the key {services.sealer.key_ids[0]}: {outcome.resealed:,}.")
        if outcome.remaining:
            typer.echo(_describe_unfinished(outcome), err=True)
        if outcome.remaining or not await _all_processes_use_new_key(services):
            return False
        if drop_old_keys and services.sealer.key_ids[1:]:
            retired = await rotation.retire_old_keys(services)
            typer.echo(f"Moved the old keys to {retired}. Only older backups need that file: keep it with them.")
        else:
            typer.echo(_describe_next_step(services))
        return True


async def _all_processes_use_new_key(services: "CoreServices") -> bool:
    """A process with another first key might not open what we seal, and would go on sealing with its own."""
    from sqlalchemy import func
    from sqlmodel import col, select

    from app.core.db.columns import DatabaseClock
    from app.core.db.models import Holder

    key = services.sealer.key_ids[0]
    is_behind = (col(Holder.expires_at) > DatabaseClock()) & col(Holder.sealing_key).is_distinct_from(key)
    behind = await services.db.first(select(func.count()).where(is_behind))
    if behind:
        typer.echo(
            f"Running processes that do not yet seal with the key {key}: {behind}. "
            "Restart them with it first, keep every key, and then run `deputize rotate-keys`.",
            err=True,
        )
    return not behind


async def _reseal(services: "CoreServices") -> "ResealResult":
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from app.core import rotation

    total = await rotation.count_stale(services, services.tables.sealed_columns)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), disable=not total) as progress:
        bar = progress.add_task("Re-sealing", total=total)
        return await rotation.reseal_all(services, lambda count: progress.advance(bar, count))


def _describe_unfinished(outcome: "ResealResult") -> str:
    if not outcome.unreadable:
        return "Something still seals with an old key. Keep every key, restart every process, and run this again."
    listed = "".join(f"\n  {place}" for place in sorted(outcome.unreadable)[:_MAX_LISTED_SECRETS])
    return (
        f"Secrets that are damaged, and were left as they are: {len(outcome.unreadable):,}.{listed}\n"
        "Keep every key. Restore those rows from a backup, or delete what they belong to, and run this again."
    )


def _describe_next_step(services: "CoreServices") -> str:
    old, from_setting = ", ".join(services.sealer.key_ids[1:]), bool(services.settings.encryption_keys)
    if not old:
        how = "put a new one first in DEPUTIZE_ENCRYPTION_KEYS" if from_setting else "add --new-key"
        return f"That is the only key. To replace it, {how}."
    how = "keep only the first in DEPUTIZE_ENCRYPTION_KEYS" if from_setting else "run this with --drop-old-keys"
    return f"The old keys ({old}) may be dropped now: {how}. Older backups still need them."


def _require_database(settings: "Settings") -> None:
    """Raises if the SQLite file is missing. Opening a mistyped folder would create an empty database, and succeed."""
    from app.accounts.backup import database_file

    if not settings.on_postgres:
        database_file(settings)

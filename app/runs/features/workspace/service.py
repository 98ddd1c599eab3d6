"""Stores a session's files, for the API and for the model's tools."""

import hashlib
from collections.abc import Sequence
from posixpath import basename
from typing import Any

from sqlalchemy import Row
from sqlalchemy import select as select_columns
from sqlmodel import Session, col, select

from app.auth.principal import Principal
from app.core.config import Config
from app.core.db.database import Database
from app.core.db.lists import ListQuery
from app.core.db.models import Owner
from app.core.db.statements import table_of
from app.core.db.transaction import UserTransaction
from app.core.deps import CoreServices
from app.core.errors import Conflict, NotFound, TooLarge
from app.core.ids import new_id, now
from app.core.reply_memory import Reservation
from app.core.schemas import Page
from app.ledger import service as ledger
from app.runs import agent_lookup
from app.runs.files import normalize_folder, normalize_path, path_matches
from app.runs.models import Conversation, File, Run
from app.runs.schemas import FilePublic

_WITHOUT_CONTENT = select_columns(
    *(column for column in table_of(File).c if column.key not in ("content", "is_uploaded"))
)


async def list_all(
    db: Database, principal: Principal, session_id: str, list_query: ListQuery, path: str
) -> Page[FilePublic]:
    principal.require("runs:read")
    files = await db.scan(lambda session: list_files(session, _owned(session, principal, session_id), path))
    later = [file for file in files if file.path > (list_query.cursor or "")]
    shown = [FilePublic.model_validate(file) for file in later[: list_query.limit]]
    return Page(data=shown, next_cursor=shown[-1].path if len(later) > len(shown) else None)


async def download(db: Database, principal: Principal, session_id: str, path: str, reservation: Reservation) -> File:
    principal.require("runs:read")
    await db.read(lambda session: _owned(session, principal, session_id))
    await reservation.reserve(await db.first(select(File.size).where(*_at(session_id, path))) or 0)
    return await db.scan(lambda session: get_file(session, session_id, path))


async def upload(
    services: CoreServices, principal: Principal, session_id: str, path: str, content: bytes, *, if_match: str | None
) -> FilePublic:
    principal.require("runs")

    def write(tx: UserTransaction) -> File:
        conversation = principal.find(tx, Conversation, session_id)
        if if_match is not None:
            _check_unchanged(_find_file(tx, session_id, path), if_match)
        file = put_file(services.config, tx, conversation.owner, session_id, path, content)
        file.is_uploaded = True
        _log(tx, "file.uploaded", principal, file)
        return file

    user_id = await _require_writable(services.db, principal, session_id)
    return FilePublic.model_validate(await services.db.write_for(user_id, write))


async def remove(db: Database, principal: Principal, session_id: str, path: str) -> None:
    principal.require("runs")

    def delete(tx: UserTransaction) -> None:
        _log(tx, "file.deleted", principal, file := get_file(tx, session_id, path))
        tx.delete(file)

    await db.write_for(await _require_writable(db, principal, session_id), delete)


def _owned(session: Session, principal: Principal, session_id: str) -> str:
    return principal.find(session, Conversation, session_id).id


async def _require_writable(db: Database, principal: Principal, session_id: str) -> str:
    """Returns the owner's id. The session's agent reads its files, so the caller must be allowed to steer it."""
    conversation = await db.read(lambda session: principal.find(session, Conversation, session_id))
    principal.require_may_act_for(conversation)
    if conversation.latest_run_id and (latest := await db.get(Run, conversation.latest_run_id)):
        agent_lookup.require_agent(principal, latest.agent_id)
    return conversation.user_id


def _check_unchanged(file: File | None, if_match: str) -> None:
    tags = {tag.strip().removeprefix("W/").strip('"') for tag in if_match.split(",")}
    if file is None or tags.isdisjoint(("*", file.sha256)):
        raise Conflict("file_changed", "The file has changed since you read it. Download it again, and redo your edit.")


def _log(tx: UserTransaction, kind: str, principal: Principal, file: File) -> None:
    ledger.record(
        tx,
        kind,
        actor=principal.actor,
        owner=file.owner,
        session_id=file.session_id,
        facts={"file_id": file.id},
        content={"path": file.path, "sha256": file.sha256},
    )


def list_files(session: Session, session_id: str, pattern: str = "") -> list[Row[Any]]:
    """By path, and without their content."""
    pattern = normalize_folder(pattern)
    files = session.execute(_WITHOUT_CONTENT.where(col(File.session_id) == session_id))
    return sorted((file for file in files if path_matches(pattern, file.path)), key=lambda file: file.path)


def read_contents(session: Session, ids: Sequence[str]) -> list[tuple[str, bytes, bool]]:
    files = session.exec(select(File.path, File.content, File.is_uploaded).where(col(File.id).in_(ids)))
    return sorted((path, content, is_uploaded) for path, content, is_uploaded in files)


def _find_file(session: Session, session_id: str, path: str) -> File | None:
    return session.exec(select(File).where(*_at(session_id, path))).first()


def _at(session_id: str, path: str) -> tuple[bool, bool]:
    return File.session_id == session_id, File.path == normalize_path(path)


def get_file(session: Session, session_id: str, path: str) -> File:
    if file := _find_file(session, session_id, path):
        return file
    name = basename(path := normalize_path(path)).casefold()
    close = [other for other, _ in _sizes(session, session_id) if basename(other).casefold() == name]
    advice = f"Did you mean `{close[0]}`?" if close else "List the files to see what there is."
    raise NotFound("not_found", f"There is no file `{path}`. {advice}")


def put_file(config: Config, tx: UserTransaction, owner: Owner, session_id: str, path: str, content: bytes) -> File:
    path = normalize_path(path)
    _check_room(config, path, len(content), [each for each in _sizes(tx, session_id) if each[0] != path])
    state: dict[str, Any] = {"content": content, "size": len(content), "sha256": hashlib.sha256(content).hexdigest()}
    if file := _find_file(tx, session_id, path):
        return file.sqlmodel_update(state | {"updated_at": now(), "is_uploaded": False})
    tx.add(
        file := File(id=new_id("file"), session_id=session_id, path=path, updated_at=now(), **state, **owner.columns)
    )
    return file


def _sizes(session: Session, session_id: str) -> Sequence[tuple[str, int]]:
    return session.exec(select(col(File.path), col(File.size)).where(File.session_id == session_id)).all()


def _check_room(config: Config, path: str, size: int, others: Sequence[tuple[str, int]]) -> None:
    limits = config.workspace
    if size > limits.max_file_bytes:
        detail = f"The file would be over {limits.max_file_bytes:,} bytes (workspace.max_file_bytes). Split it."
        raise TooLarge("file_too_large", detail)
    if len(others) >= limits.max_files:
        detail = f"The workspace holds {limits.max_files:,} files (workspace.max_files). Delete one first."
        raise TooLarge("workspace_full", detail)
    if size + sum(other for _, other in others) > limits.max_total_bytes:
        detail = f"The files would pass {limits.max_total_bytes:,} bytes in all (workspace.max_total_bytes)."
        raise TooLarge("workspace_full", f"{detail} Delete some first.")
    for other, _ in others:
        if other.startswith(f"{path}/") or path.startswith(f"{other}/"):
            detail = f"`{min(path, other, key=len)}` cannot be both a file and a folder, and `{other}` exists."
            raise Conflict("path_taken", f"{detail} Choose another path.")

"""A session's files. Every change reads and writes under the owner's lock, so none is lost."""

import hashlib
from collections.abc import Sequence
from posixpath import basename
from typing import Any

from sqlalchemy import select as select_columns
from sqlmodel import col, select

from app.core.db.models import Owner
from app.core.db.session import Session
from app.core.db.statements import table_of
from app.core.db.transaction import Tx
from app.core.errors import Conflict, NotFound, TooLarge
from app.core.ids import new_id, now
from app.runs.workspace import paths
from app.runs.workspace.models import File

_WITHOUT_CONTENT = select_columns(*(column for column in table_of(File).c if column.key != "content"))


def listed(session: Session, session_id: str, pattern: str = "") -> list[File]:
    """By path, and without their content."""
    pattern = paths.folder(pattern)
    files = (
        File(**row._mapping) for row in session.execute(_WITHOUT_CONTENT.where(col(File.session_id) == session_id))
    )
    return sorted((file for file in files if paths.selects(pattern, file.path)), key=lambda file: file.path)


def contents(session: Session, ids: Sequence[str]) -> list[tuple[str, bytes]]:
    return sorted(
        (path, content) for path, content in session.exec(select(File.path, File.content).where(col(File.id).in_(ids)))
    )


def find(session: Session, session_id: str, path: str) -> File | None:
    return session.exec(select(File).where(File.session_id == session_id, File.path == paths.normal(path))).first()


def get(session: Session, session_id: str, path: str) -> File:
    if file := find(session, session_id, path):
        return file
    name = basename(path := paths.normal(path)).casefold()
    close = [other for other, _ in _sizes(session, session_id) if basename(other).casefold() == name]
    advice = f"Did you mean `{close[0]}`?" if close else "List the files to see what there is."
    raise NotFound("not_found", f"There is no file `{path}`. {advice}")


def put(tx: Tx, owner: Owner, session_id: str, path: str, content: bytes) -> File:
    path = paths.normal(path)
    _check_room(tx, path, len(content), [each for each in _sizes(tx, session_id) if each[0] != path])
    state: dict[str, Any] = {"content": content, "size": len(content), "sha256": hashlib.sha256(content).hexdigest()}
    if file := find(tx, session_id, path):
        return file.sqlmodel_update(state | {"updated_at": now()})
    tx.add(
        file := File(id=new_id("file"), session_id=session_id, path=path, updated_at=now(), **state, **owner.columns)
    )
    return file


def _sizes(session: Session, session_id: str) -> Sequence[tuple[str, int]]:
    return session.exec(select(col(File.path), col(File.size)).where(File.session_id == session_id)).all()


def _check_room(tx: Tx, path: str, size: int, others: Sequence[tuple[str, int]]) -> None:
    limits = tx.rt.config.workspace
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

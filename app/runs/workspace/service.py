"""A session's files, as the API offers them."""

from app.auth.principal import Principal
from app.core.db.listing import Listing
from app.core.db.session import Session
from app.core.db.transaction import Tx
from app.core.errors import Conflict
from app.core.runtime import Runtime
from app.core.shapes import Page
from app.ledger import service as ledger
from app.runs import service as runs
from app.runs.models import Conversation, Run
from app.runs.workspace import store
from app.runs.workspace.models import File
from app.runs.workspace.schemas import FilePublic


async def list_all(rt: Runtime, principal: Principal, session_id: str, listing: Listing, path: str) -> Page[FilePublic]:
    principal.require("runs:read")
    files = await rt.db.scan(lambda session: store.listed(session, _owned(session, principal, session_id), path))
    later = [file for file in files if file.path > (listing.cursor or "")]
    shown = [FilePublic.model_validate(file) for file in later[: listing.limit]]
    return Page(data=shown, next_cursor=shown[-1].path if len(later) > len(shown) else None)


async def download(rt: Runtime, principal: Principal, session_id: str, path: str) -> File:
    principal.require("runs:read")
    return await rt.db.scan(lambda session: store.get(session, _owned(session, principal, session_id), path))


async def upload(
    rt: Runtime, principal: Principal, session_id: str, path: str, content: bytes, *, if_match: str | None
) -> FilePublic:
    principal.require("runs")

    def put(tx: Tx) -> File:
        conversation = principal.find(tx, Conversation, session_id)
        if if_match is not None:
            _check_unchanged(store.find(tx, session_id, path), if_match)
        _log(tx, "file.uploaded", principal, file := store.put(tx, conversation.owner, session_id, path, content))
        return file

    return FilePublic.model_validate(await rt.db.write(put, lock=await _writable(rt, principal, session_id)))


async def remove(rt: Runtime, principal: Principal, session_id: str, path: str) -> None:
    principal.require("runs")

    def delete(tx: Tx) -> None:
        _log(tx, "file.deleted", principal, file := store.get(tx, session_id, path))
        tx.delete(file)

    await rt.db.write(delete, lock=await _writable(rt, principal, session_id))


def _owned(session: Session, principal: Principal, session_id: str) -> str:
    return principal.find(session, Conversation, session_id).id


async def _writable(rt: Runtime, principal: Principal, session_id: str) -> str:
    """Gives the owner's id. A file puts words before the session's agent, so the caller must be able to steer it."""
    conversation = await rt.db.read(lambda session: principal.find(session, Conversation, session_id))
    if conversation.latest_run_id and (latest := await rt.db.get(Run, conversation.latest_run_id)):
        await runs.require_agent(rt, principal, latest.agent)
    return conversation.user_id


def _check_unchanged(file: File | None, if_match: str) -> None:
    tags = {tag.strip().removeprefix("W/").strip('"') for tag in if_match.split(",")}
    if file is None or tags.isdisjoint(("*", file.sha256)):
        raise Conflict("file_changed", "The file has changed since you read it. Download it again, and redo your edit.")


def _log(tx: Tx, kind: str, principal: Principal, file: File) -> None:
    ledger.record(
        tx,
        kind,
        actor=principal.actor,
        owner=file.owner,
        session_id=file.session_id,
        facts={"file_id": file.id},
        content={"path": file.path, "sha256": file.sha256},
    )

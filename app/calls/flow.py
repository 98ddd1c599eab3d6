"""Tells policy what a call's session or credential has read, and prepares the writes that record the call's reads."""

from collections.abc import Callable, Sequence
from datetime import datetime
from functools import partial
from typing import NamedTuple

from msgspec import structs
from sqlalchemy import ColumnElement, func, select
from sqlmodel import Session

from app.calls.access import Access
from app.calls.built_in import Done
from app.calls.models import BUILT_IN, Call, CallData
from app.core.db.row_writes import StagedRow
from app.core.db.statements import table_of
from app.core.db.transaction import UserTransaction
from app.core.ids import first_id_at, now
from app.core.jsontext import Json
from app.dataflow import reading, store
from app.dataflow.service import CallFlow
from app.dataflow.store import CREDENTIAL_WINDOW, FlowScope, Read, SessionFlow
from app.policy import flow as flow_rules
from app.policy import service as policy
from app.policy.deps import PolicyServices
from app.policy.service import Subject

_CALLS = table_of(Call).c

Write = Callable[[UserTransaction], None]


class ClaimRecord(NamedTuple):
    read: StagedRow | None = None
    """It can share the claim's statement."""
    write: Write | None = None
    """It needs a transaction."""


def scope_of(call: CallData, root_session_id: str | None, *, before: datetime | None = None) -> FlowScope:
    # A program may have read any result, so its calls belong to no turn.
    turn = f"{call.session_id}/{call.slot.partition('.')[0]}" if call.slot and not call.parent_call_id else None
    return FlowScope(call.user_id, root_session_id, call.credential_id, call.id, turn, before)


def with_flow(
    services: PolicyServices, access: Access, subject: Subject, scope: FlowScope, supposed_read: Read | None = None
) -> Subject:
    flow = CallFlow(
        services, scope, access.connections, subject.connection.id, subject.tool, subject.arguments, supposed_read
    )
    if scope.session_id is None and scope.credential_id:
        flow.load_unrecorded_reads = partial(_unrecorded_reads, services, access, scope)
    return structs.replace(subject, flow=flow)


async def prepare_claim(
    services: PolicyServices, access: Access, subject: Subject, call: CallData, session: SessionFlow | None
) -> ClaimRecord:
    """A tool counts as read as soon as its call is sent, so that no crash, timeout or cancel can lose that."""
    if (flow := subject.flow) is None or (call.built_in is not None and not call.by_host):
        return ClaimRecord()
    read = Read(subject.connection.id, call.tool, call.id)
    if session is None:
        is_needed = flow_rules.rules_met(flow, access.rules, access.rules.after_rules, [read])
        return ClaimRecord(write=partial(store.renew_read, scope=flow.scope, read=read) if is_needed else None)
    write = await flow.prepare_claim(is_kept=_may_keep_arguments(services, access, subject))
    return ClaimRecord(
        None if call.by_host or read[:2] in session.stored_reads else store.new_read(flow.scope, read), write
    )


def note_stored(session: SessionFlow | None, read: StagedRow) -> None:
    if session:
        session.stored_reads.add((read.row["connection_id"], read.row["tool"]))


async def prepare_result(services: PolicyServices, access: Access, subject: Subject, result: Json) -> Write | None:
    if subject.flow is None or subject.flow.scope.session_id is None:
        return None
    return await subject.flow.prepare_result(result, is_kept=_may_keep_arguments(services, access, subject))


async def prepare_built_in_result(
    services: PolicyServices, access: Access, subject: Subject, done: Done
) -> Write | None:
    if subject.flow and done.author == "person":
        text = await reading.person_text(services, subject.owner.user_id, reading.result_text(done.result))
        return partial(store.add_person_texts, scope=subject.flow.scope, texts=[text])
    return await prepare_result(services, access, subject, done.result) if done.author == "outside" else None


def record_built_in_read(tx: UserTransaction, subject: Subject, call: CallData, done: Done) -> None:
    if subject.flow and done.author in ("outside", "mixed"):
        tx.stage(store.new_read(subject.flow.scope, Read(BUILT_IN, call.tool, call.id)))


def _may_keep_arguments(services: PolicyServices, access: Access, subject: Subject) -> bool:
    """Any tool but one that reads the open web is taken to store what it is given, or to hand it back."""
    return subject.connection.id == BUILT_IN or not policy.for_tool(services, access.rules, subject).reads_open_world


async def _unrecorded_reads(services: PolicyServices, access: Access, scope: FlowScope) -> Sequence[Read]:
    """What the credential read before these rules were loaded. Any call that is claimed under them is recorded."""
    key, oldest = ("credential_reads", scope.credential_id), id_at(now() - CREDENTIAL_WINDOW)
    if (found := access.derived.get(key)) is None:
        found = await services.db.scan(partial(_direct_reads, scope, oldest), for_call_of=scope.user_id)
        access.derived[key] = found
    return [read for read, last_id in found if last_id >= oldest and not read.call_id == last_id == scope.call_id]


def id_at(time: datetime) -> str:
    """Sorts before the id of every call that is made from that time on."""
    return first_id_at("call", time.timestamp())


def sent_directly(user_id: str, credential_id: str | None) -> list[ColumnElement[bool]]:
    """Selects the calls that a credential sent for that user, outside any run."""
    by_credential = _CALLS.user_id == user_id, _CALLS.credential_id == credential_id
    return [*by_credential, _CALLS.run_id.is_(None), _CALLS.attempts > 0]


def _direct_reads(scope: FlowScope, oldest_id: str, session: Session) -> list[tuple[Read, str]]:
    """Each tool that the credential has called from that id on, with the id of its last call."""
    tools = select(_CALLS.connection_id, _CALLS.tool, func.min(_CALLS.id), func.max(_CALLS.id))
    sent = tools.where(*sent_directly(scope.user_id, scope.credential_id), _CALLS.id >= oldest_id)
    rows = session.execute(sent.group_by(*_CALLS["connection_id", "tool"]))
    return [(Read(connection_id, tool, first_id), last_id) for connection_id, tool, first_id, last_id in rows]

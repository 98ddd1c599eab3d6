"""Shows a run's model requests. Usage records list them, so those from before content was kept are there too."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import partial
from typing import Any

import msgspec
from msgspec import Raw
from sqlalchemy import ColumnElement, exists, func, select
from sqlmodel import Session, col

from app.agent.prompt import Tokens
from app.auth.principal import Principal
from app.core import jsontext
from app.core.db.columns import Unparsed
from app.core.db.database import Database
from app.core.db.lists import ListQuery, View
from app.core.db.statements import table_of
from app.core.errors import Invalid, NotFound
from app.core.reply_memory import Reservation
from app.core.schemas import Page
from app.runs import reading as runs
from app.runs.agents import reading
from app.runs.audience import Audience
from app.runs.models import Conversation, Run, SessionMessage
from app.runs.request_records.models import GROUP_PREFIX, PLAN, ModelRequest, PromptPart, Reference
from app.runs.request_records.schemas import ModelRequestPublic
from app.usage.amounts import PICO, RECORDS
from app.usage.meter import Charge
from app.usage.models import UsageRecord

_MESSAGES, _PARTS = table_of(SessionMessage).c, table_of(PromptPart).c
_IDS_IN_QUERY = 1000
_CONTENT_BYTES = func.coalesce(select(col(ModelRequest.size)).filter_by(id=RECORDS.id).scalar_subquery(), 0)


async def list_all(
    db: Database, principal: Principal, run_id: str, list_query: ListQuery, status: str | None, *, with_content: bool
) -> Page[ModelRequestPublic]:
    run, cursor = await runs.get(db, principal, run_id), list_query.cursor or ""
    if cursor and not cursor.startswith("use_"):
        raise Invalid("invalid_cursor", "That is not a cursor of this list. Pass back a `next_cursor`, or none.")
    view = _view(principal, run, with_content=with_content)
    where = [_of_run(run), RECORDS.id > cursor]
    where += [func.coalesce(RECORDS.outcome, "running") == status] if status else []
    return (await view.read(db, list_query, *where, ascending=True)).as_page()


async def get(
    db: Database, principal: Principal, run_id: str, number: int, reservation: Reservation
) -> ModelRequestPublic:
    run = await runs.get(db, principal, run_id)
    nth = select(RECORDS.id).where(_of_run(run)).order_by(RECORDS.id).offset(number - 1).limit(1).correlate(None)
    found = await _view(principal, run, with_content=True).one(db, reservation, RECORDS.id == nth.scalar_subquery())
    if found is None:
        raise NotFound("not_found", f"This run has made no request number {number}. Its `requests` list them.")
    return found


def _may_read_instructions(session: Session, principal: Principal, run: Run) -> bool:
    """Whether they could read that version of the run's agent now, or the agent was then their own."""
    was_shared = {each["shared"] for each in run.plan.get("references", {}).values()}  # Empty if it is not known.
    was_own = was_shared == {False} and Audience.of_caller(principal).user_id == run.user_id
    if principal.is_admin or (principal.agents is None and (run.agent is None or was_own)):
        return True
    if run.agent_id is None:
        return False
    try:
        reading.find_version(session, principal, run.agent_id, run.agent_version)
    except NotFound:
        return False
    return True


def _of_run(run: Run) -> ColumnElement[bool]:
    return (RECORDS.run_id == run.id) & RECORDS.model.is_not(None)


def _view(principal: Principal, run: Run, *, with_content: bool) -> View[UsageRecord, ModelRequestPublic]:
    show = partial(_show, principal, run, with_content)
    return View(UsageRecord, show, extra_bytes=_CONTENT_BYTES if with_content else None)


def _show(
    principal: Principal, run: Run, with_content: bool, session: Session, records: Sequence[UsageRecord]
) -> list[ModelRequestPublic]:
    if not records:
        return []
    ids = session.scalars(select(RECORDS.id).where(_of_run(run), RECORDS.id <= records[-1].id).order_by(RECORDS.id))
    numbers = {id: number for number, id in enumerate(ids, 1)}
    stored = select(ModelRequest).where(col(ModelRequest.id).in_([each.id for each in records]))
    requests = {each.id: each for each in session.scalars(stored)}
    # Version 1 let a session go on in the user's next team, whose admins see the run and not the session.
    has_session = session.scalar(
        select(exists().where(col(Conversation.id) == run.session_id, principal.owns(Conversation)))
    )
    is_hidden = not (has_session and _may_read_instructions(session, principal, run))
    contents, shown = _Contents(session, run, is_hidden=is_hidden), []
    for record in records:
        fields = vars(record) | {
            "number": numbers[record.id],
            "status": record.outcome or "running",
            "usage": _charge(record).usage,
        }
        if request := requests.get(record.id):
            fields |= {"purpose": request.purpose, "error": request.error}
            fields |= contents.of(request.prompt) if with_content and has_session else {}
        shown.append(ModelRequestPublic(**fields, recorded=request is not None, instructions_hidden=is_hidden))
    return shown


def _charge(record: UsageRecord) -> Charge:
    counts = record.input_tokens, record.output_tokens, record.cache_read_tokens, record.cache_write_tokens
    cost = None if record.cost_pico_usd is None else Decimal(record.cost_pico_usd) / PICO
    return Charge(Tokens(*counts, estimated=record.estimated), cost)


class _Contents:
    """Resolves the references of a run's requests. Messages and tools stay unparsed."""

    def __init__(self, session: Session, run: Run, *, is_hidden: bool) -> None:
        self._session, self._run, self._is_hidden = session, run, is_hidden
        self._parts: dict[str, list[Raw]] = {}

    def of(self, prompt: dict[str, Any]) -> dict[str, Any]:
        shown = {
            "settings": prompt["settings"],
            "tools": Raw(jsontext.encode([tool for id in self._load(prompt["tools"]) for tool in self._parts[id]])),
            "messages": Raw(jsontext.encode(list(self._messages(self._load(prompt["messages"]))))),
        }
        if self._is_hidden:
            return shown
        return shown | {
            "instructions": "".join(self._values(prompt, "instructions")),
            "variables": self._run.plan.get("variables", {}),
            "output_schema": next(self._values(prompt, "output_schema"), None),
        }

    def _values(self, prompt: dict[str, Any], field: str) -> Iterator[Any]:
        for id in self._load(prompt[field]):
            yield self._run.plan[field] if id == PLAN else jsontext.loads(self._parts[id][0])

    def _load(self, references: Sequence[Any]) -> list[Any]:
        """Loads their parts, and returns them with each group replaced by what it holds."""
        ids = [*{each for each in references if isinstance(each, str)} - self._parts.keys() - {PLAN}]
        owned = select(_PARTS.id, Unparsed(_PARTS["items"])).where(_PARTS.user_id == self._run.user_id)
        for start in range(0, len(ids), _IDS_IN_QUERY):
            for id, items in self._session.execute(owned.where(_PARTS.id.in_(ids[start : start + _IDS_IN_QUERY]))):
                self._parts[id] = msgspec.json.decode(items, type=list[Raw])
        if not self._parts.keys() >= set(ids):  # Its session is being erased.
            raise NotFound.of("run")
        opened: list[Any] = []
        for each in references:
            opened += map(jsontext.loads, self._parts[each]) if _is_group(each) else [each]
        return self._load(opened) if any(map(_is_group, references)) else opened

    def _messages(self, references: Sequence[Reference]) -> Iterator[dict[str, Any]]:
        entries = self._entries([each for each in references if not isinstance(each, str)])
        for each in references:
            if isinstance(each, str):
                # Reminders and a summary's request quote the agent, and so may whatever a transform wrote.
                hidden = {"content": None} if self._is_hidden else {}
                yield {"position": None, **jsontext.members(self._parts[each][0]), **hidden}
                continue
            for position in range(*each):
                if position not in entries:
                    raise NotFound.of("run")
                members = jsontext.members(entries[position])
                yield {"position": position} | {name: value for name, value in members.items() if name != "opaque"}

    def _entries(self, ranges: Sequence[tuple[int, int]]) -> dict[int, Raw]:
        positions, entries = sorted({position for each in ranges for position in range(*each)}), dict[int, Raw]()
        stored = select(_MESSAGES.position, Unparsed(_MESSAGES.entry)).filter_by(session_id=self._run.session_id)
        for start in range(0, len(positions), _IDS_IN_QUERY):
            wanted = _MESSAGES.position.in_(positions[start : start + _IDS_IN_QUERY])
            entries.update((position, entry) for position, entry in self._session.execute(stored.where(wanted)))
        return entries


def _is_group(reference: Reference) -> bool:
    return isinstance(reference, str) and reference.startswith(GROUP_PREFIX)

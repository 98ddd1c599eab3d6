"""Starting, showing, steering and cancelling runs."""

from collections.abc import Callable, Sequence
from datetime import datetime
from functools import partial
from time import monotonic

from app.agent.transcript import UserEntry
from app.auth.principal import Principal
from app.connections import service as connections
from app.core import tracing
from app.core.db.listing import Listing, during, equal, page
from app.core.db.models import Actor, Owner
from app.core.db.session import Session
from app.core.db.transaction import Tx
from app.core.errors import Conflict, Forbidden, Invalid
from app.core.runtime import Runtime
from app.core.shapes import Page
from app.runs import accepting, inbox, lifecycle, planning
from app.runs.agents import service as agents
from app.runs.agents.placeholders import fill
from app.runs.children import family
from app.runs.features import FEATURES
from app.runs.models import Run
from app.runs.providers import Providers
from app.runs.schemas import AgentFields, Plan, RunCreate, RunPublic, Steer
from app.runs.toolbox import Toolbox, sort_connections
from app.work import fairness, watching

_MOST_UNREAD = 100


async def create(rt: Runtime, principal: Principal, body: RunCreate, *, id: str) -> Run:
    """If `id` exists, that run is the one."""
    principal.require("runs")
    owner = principal.acting()
    await require_allowed(rt, principal, body)
    return await rt.db.write(await prepare(rt, owner, principal.actor, body, id=id), lock=owner.user_id)


async def prepare(rt: Runtime, owner: Owner, actor: Actor, body: RunCreate, *, id: str) -> Callable[[Tx], Run]:
    """Checks everything, and returns what accepts the run inside a transaction that holds the owner's lock.

    Only the agent fields that were set in `body` replace those of a saved agent.
    """
    plan = await _plan(rt, owner, body)
    await planning.check(rt, owner, plan, FEATURES)
    content = await planning.read_input(rt, body.input)
    box = await _check_connections(rt, owner.user_id, plan)

    columns = {"skipped_connections": box.skipped, "warnings": box.warnings, "traceparent": tracing.traceparent()}

    def accept(tx: Tx) -> Run:
        if run := tx.get(Run, id):
            return run
        fairness.admit(tx, Run, owner.user_id)
        if body.session_id is None:
            conversation = accepting.new_session(tx, owner, title=None, metadata=body.metadata)
        else:
            conversation = accepting.find_session(tx, owner, body.session_id)
        return accepting.accept(tx, owner, actor, conversation, plan, content, id=id, metadata=body.metadata, **columns)

    return accept


async def get(rt: Runtime, principal: Principal, id: str) -> Run:
    principal.require("runs:read")
    return await rt.db.read(lambda session: principal.find(session, Run, id))


async def show(rt: Runtime, run: Run, *, wait: float = 0) -> RunPublic:
    deadline = monotonic() + wait
    while True:
        run = await watching.until(rt, run, _is_at_rest, seconds=deadline - monotonic())
        [shown] = await rt.db.read(partial(_show, [run]))
        if shown.status != "awaiting_children" or shown.waiting_on or monotonic() >= deadline or rt.stopping.is_set():
            return shown
        # A sub-agent's wait is announced on this run's topic, but changes nothing in its row.
        async with rt.bus.inbox(run.id) as news:
            if not await rt.db.read(partial(_has_news, run)):
                await news.next(min(deadline - monotonic(), watching.LOOK_AGAIN_SECONDS))
        run = await rt.db.get(Run, run.id) or run


async def list_all(
    rt: Runtime,
    principal: Principal,
    listing: Listing,
    *,
    since: datetime | None = None,
    before: datetime | None = None,
    **wanted: str | None,
) -> Page[RunPublic]:
    principal.require("runs:read")
    where = [*equal(Run, **wanted), *during(Run, "run", since, before)]
    found = await page(rt.db, Run, listing, principal.owns(Run), *where, show=lambda run: run)
    return Page(data=await rt.db.scan(partial(_show, found.data)), next_cursor=found.next_cursor)


async def steer(rt: Runtime, principal: Principal, id: str, body: Steer) -> Run:
    principal.require("runs")
    run = await get(rt, principal, id)
    return await rt.db.write(await prepare_steer(rt, principal, run, body), lock=run.user_id)


async def prepare_steer(rt: Runtime, principal: Principal, found: Run, body: Steer) -> Callable[[Tx], Run]:
    await require_allowed(rt, principal, RunCreate(input=body.input, agent=found.agent))
    id, entry = found.id, UserEntry(content=await planning.read_input(rt, body.input), origin="steer")

    def post(tx: Tx) -> Run:
        run = tx.get_one(Run, id)
        if run.finished_at is not None or run.plan["chore"]:
            raise Conflict("run_finished", "This run takes no more turns. Start another in its session.")
        if len(inbox.unread(tx, id)) >= _MOST_UNREAD:
            raise Conflict("too_many_messages", f"The run has {_MOST_UNREAD} messages to read. Wait for its next turn.")
        inbox.post(tx, run, entry)
        lifecycle.log(tx, "run.steered", run, principal.actor, content={"input": entry.model_dump()["content"]})
        return run

    return post


async def cancel(rt: Runtime, principal: Principal, id: str) -> Run:
    principal.require("runs")

    def end(tx: Tx) -> Run:
        lifecycle.cancel(tx, run := tx.get_one(Run, id), principal.actor)
        return run

    return await rt.db.write(end, lock=(await get(rt, principal, id)).user_id)


async def require_allowed(rt: Runtime, principal: Principal, body: RunCreate) -> None:
    if principal.agents is None:
        return
    user_id, name = principal.acting().user_id, body.agent
    agent = await rt.db.read(lambda session: agents.look_up(session, user_id, name)) if name else None
    if agent is None or not agents.is_allowed(principal, agent):
        raise Forbidden("agent_not_allowed", "This token works only with the saved agents that it names.")
    if overridden := sorted(body.model_fields_set & set(AgentFields.model_fields)):
        raise Forbidden(
            "override_not_allowed", f"This token cannot change an agent's fields. Leave out `{overridden[0]}`."
        )


async def require_agent(rt: Runtime, principal: Principal, agent: str | None) -> None:
    """For anything else that puts words before an agent: a tool's result, its memory."""
    await require_allowed(rt, principal, RunCreate(input="-", agent=agent or None))


async def _plan(rt: Runtime, owner: Owner, body: RunCreate) -> Plan:
    fields = body.model_dump(include=body.model_fields_set & set(AgentFields.model_fields))
    if name := body.agent:
        agent = await rt.db.read(lambda session: agents.resolve(session, owner.user_id, name))
        fields = agent.fields | fields | {"agent": agent.name, "agent_version": agent.version}
    # Without variables, a run's own instructions are no template, and may hold any braces.
    if body.variables or (body.agent and "instructions" not in body.model_fields_set):
        fields["instructions"] = fill(fields.get("instructions", ""), body.variables, limit=rt.settings.max_body_bytes)
    fields["model"] = rt.shared(Providers).choose(fields.get("model"))
    patience = 0 if body.on_wait == "deny" else body.expires_in or rt.settings.approval_seconds
    return Plan(**fields, patience=patience, variables=body.variables)


async def _check_connections(rt: Runtime, user_id: str, plan: Plan) -> Toolbox:
    found = await connections.of_user(rt, user_id)
    if missing := sorted(set(plan.connections or ()) - {connection.name for connection in found}):
        raise Invalid("unknown_connection", f"There is no connection `{missing[0]}`. GET /v1/connections lists them.")
    return sort_connections(found, plan.connections)[1]


def _is_at_rest(run: Run) -> bool:
    return run.status not in ("queued", "running")


def _has_news(run: Run, session: Session) -> bool:
    return session.get_one(Run, run.id).epoch != run.epoch or bool(lifecycle.waits(session, run))


def _show(runs: Sequence[Run], session: Session) -> list[RunPublic]:
    usage = family.usage_of(session, runs)
    return [
        RunPublic(
            budget=run.plan["budget"],
            usage=usage[run.id],
            waiting_on=[] if run.finished_at else lifecycle.waits(session, run),
            metadata=run.meta,
            **run.model_dump(),
        )
        for run in runs
    ]

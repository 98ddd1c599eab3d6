"""Accepting, showing and cancelling runs."""

from collections.abc import Sequence

from sqlmodel import Session

from app.agent.transcript import Text, UserEntry
from app.auth.principal import Principal
from app.calls.schemas import waits_of
from app.connections import service as connections
from app.core.db.listing import Listing, equal, page
from app.core.db.transaction import Tx
from app.core.errors import Conflict, Forbidden, Invalid, TooLarge
from app.core.runtime import Runtime
from app.core.shapes import Page, Problem
from app.runs import lifecycle, sessions, transcripts
from app.runs.models import Conversation, Run
from app.runs.providers import Providers
from app.runs.schemas import AgentFields, Plan, RunCreate, RunPublic
from app.runs.toolbox import Toolbox, sort_connections
from app.usage import meter
from app.work import jobs, leases, watching

_CANCELLED = Problem(code="cancelled", detail="The run was cancelled.")


async def create(rt: Runtime, principal: Principal, body: RunCreate, *, id: str) -> Run:
    """If `id` exists, that run is the one."""
    principal.require("runs")
    owner = principal.acting()
    if principal.agents is not None:
        raise Forbidden("agent_not_allowed", "This token starts only the saved agents that it names.")
    plan = _plan(rt, body)
    box = await _check_connections(rt, owner.user_id, plan)

    def accept(tx: Tx) -> Run:
        if run := tx.get(Run, id):
            return run
        conversation = (
            principal.find(tx, Conversation, body.session_id)
            if body.session_id
            else sessions.add(tx, owner, title=None, metadata=body.metadata)
        )
        if busy := conversation.active_run_id:
            raise Conflict(
                "session_busy", "This session has an unfinished run. Wait for it, or cancel it.", run_id=busy
            )
        conversation.active_run_id = id
        conversation.title = conversation.title or " ".join(body.input[:400].split())[:80]
        run = Run(
            id=id,
            status="queued",
            session_id=conversation.id,
            plan=plan.model_dump(mode="json"),
            meta=conversation.meta | body.metadata,
            skipped_connections=box.skipped,
            warnings=box.warnings,
            **owner.columns,
        )
        tx.add(run)
        transcripts.append(tx, run, UserEntry(content=[Text(text=body.input)]))
        lifecycle.log(tx, "run.started", run, principal.actor, content={"input": body.input, "plan": run.plan})
        leases.queue(tx, run)
        return run

    return await rt.db.write(accept, lock=owner.user_id)


async def get(rt: Runtime, principal: Principal, id: str) -> Run:
    principal.require("runs:read")
    return await rt.db.read(lambda session: principal.find(session, Run, id))


async def show(rt: Runtime, run: Run, *, wait: float = 0) -> RunPublic:
    run = await watching.until(rt, run, _has_ended_or_needs_a_person, seconds=wait)
    return (await rt.db.read(lambda session: _show(session, [run])))[0]


async def list_all(
    rt: Runtime, principal: Principal, listing: Listing, *, status: str | None, session_id: str | None
) -> Page[RunPublic]:
    principal.require("runs:read")
    where = equal(Run, status=status, session_id=session_id)
    found = await page(rt.db, Run, listing, principal.owns(Run), *where, show=lambda run: run)
    return Page(data=await rt.db.scan(lambda session: _show(session, found.data)), next_cursor=found.next_cursor)


async def cancel(rt: Runtime, principal: Principal, id: str) -> Run:
    """Ends the run here and now. That fences its worker, who is then told only to save it the effort."""
    principal.require("runs")

    def end(tx: Tx) -> Run:
        run = tx.get_one(Run, id)
        if run.finished_at is None:
            lifecycle.finish(tx, run, "cancelled", error=_CANCELLED, actor=principal.actor)
            tx.after_commit(lambda: rt.bus.publish(jobs.WORKERS, {"stop": id}))
        return run

    return await rt.db.write(end, lock=(await get(rt, principal, id)).user_id)


def _plan(rt: Runtime, body: RunCreate) -> Plan:
    limit = rt.settings.max_body_bytes
    if len(body.input.encode()) + len(body.instructions.encode()) > limit:
        raise TooLarge(
            "body_too_large", f"The run's text is over {limit:,} bytes (DEPUTIZE_MAX_BODY_BYTES). Send less."
        )
    providers = rt.shared(Providers)
    model = providers.choose(body.model)
    if body.budget.cost_usd and not providers.prices.is_priced(model):
        raise Invalid(
            "unpriced_model",
            f"The price of `{model}` is unknown, so a cost budget cannot be kept. "
            "Give it a price in the operator's file, or use a budget in tokens.",
        )
    patience = 0 if body.on_wait == "deny" else body.expires_in or rt.settings.approval_seconds
    return Plan(**body.model_dump(include=set(AgentFields.model_fields) - {"model"}), model=model, patience=patience)


async def _check_connections(rt: Runtime, user_id: str, plan: Plan) -> Toolbox:
    found = await connections.of_user(rt, user_id)
    if missing := sorted(set(plan.connections or ()) - {connection.name for connection in found}):
        raise Invalid("unknown_connection", f"There is no connection `{missing[0]}`. GET /v1/connections lists them.")
    return sort_connections(found, plan.connections)[1]


def _has_ended_or_needs_a_person(run: Run) -> bool:
    return run.status not in ("queued", "running")


def _show(session: Session, runs: Sequence[Run]) -> list[RunPublic]:
    usage = meter.of_runs(session, [run.id for run in runs])
    waiting = lifecycle.waiting_calls(session, [run.id for run in runs if run.status.startswith("awaiting_")])
    return [
        RunPublic(
            model=run.plan["model"],
            budget=run.plan["budget"],
            usage=usage[run.id],
            waiting_on=[
                *lifecycle.own_waits(run),
                *(wait for call in waiting if call.run_id == run.id for wait in waits_of(call)),
            ],
            metadata=run.meta,
            **run.model_dump(),
        )
        for run in runs
    ]

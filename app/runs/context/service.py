"""Compacting on request, and reading the summaries."""

from sqlmodel import col

from app.agent.budget import Budget
from app.auth.principal import Principal
from app.core.db.listing import Listing, page
from app.core.db.transaction import Tx
from app.core.errors import Conflict, Forbidden
from app.core.runtime import Runtime
from app.core.shapes import Page
from app.runs import accepting, sessions
from app.runs.context.feature import COMPACT
from app.runs.context.models import Compaction
from app.runs.context.schemas import CompactionPublic, CompactRequest
from app.runs.models import Conversation, Run
from app.runs.schemas import Plan
from app.work import fairness


async def compact(rt: Runtime, principal: Principal, session_id: str, body: CompactRequest, *, id: str) -> Run:
    """The work is a run, so it is queued, metered, limited and cancelled like any other."""
    principal.require("runs")
    if principal.agents is not None:
        raise Forbidden("agent_not_allowed", "This token starts only the saved agents that it names.")
    user_id = (await sessions.get(rt, principal, session_id)).user_id

    def accept(tx: Tx) -> Run:
        if run := tx.get(Run, id):
            return run
        conversation = principal.find(tx, Conversation, session_id)
        if conversation.latest_run_id is None:
            raise Conflict("nothing_to_compact", "This session has no messages yet. Start a run in it first.")
        fairness.admit(tx, Run, user_id)
        latest = tx.get_one(Run, conversation.latest_run_id)
        chore = {"chore": COMPACT, "pinned": {COMPACT: body.model_dump()}, "budget": Budget(), "ancestors": []}
        plan = Plan.model_validate(latest.plan | chore)
        return accepting.accept(tx, latest.owner, principal.actor, conversation, plan, [], id=id)

    return await rt.db.write(accept, lock=user_id)


async def compactions(rt: Runtime, principal: Principal, session_id: str, listing: Listing) -> Page[CompactionPublic]:
    of_session = col(Compaction.session_id) == (await sessions.get(rt, principal, session_id)).id
    return await page(rt.db, Compaction, listing, of_session, show=CompactionPublic.model_validate)

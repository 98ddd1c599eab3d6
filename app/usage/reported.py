"""Model usage that the host reports for its own agent, and whether the quotas allow it another request."""

from sqlmodel import Session

from app.agent.prompt import Tokens
from app.auth import users
from app.auth.models import User
from app.auth.principal import Principal
from app.core.db.database import Database
from app.core.db.models import Actor, Owner
from app.core.db.transaction import UserTransaction
from app.core.errors import Forbidden, Invalid
from app.core.schemas import Problem
from app.ledger import service as ledger
from app.llm.prices import Prices
from app.usage import feed, quotas, store
from app.usage.meter import Charge
from app.usage.models import REPORTED, UsageRecord
from app.usage.schemas import BilledTo, QuotaCheck, UsageRecordCreate, UsageRecordCreated
from app.work.events import Source


def require_reporter(principal: Principal, billed_to: BilledTo) -> None:
    """Users and customers hold the other credentials, and could use up a quota that others share."""
    if principal.credential_kind != "service":
        raise Forbidden("service_key_required", "Report usage from your server, with a service key and Deputize-User.")
    if principal.key_team and billed_to != "team":
        detail = 'A team\'s key reports only what the team itself paid for. Send `billed_to: "team"`.'
        raise Forbidden("operator_key_required", detail)
    if billed_to == "team" and principal.acting().team_id is None:
        raise Invalid("team_required", "This user is in no team that could be billed. Leave `billed_to` out.")


async def add(
    db: Database, prices: Prices, principal: Principal, body: UsageRecordCreate, *, id: str
) -> UsageRecordCreated:
    """No quota refuses it, since the tokens have been spent. If the id exists, returns that record."""
    require_reporter(principal, body.billed_to)
    owner = principal.acting()
    counts = body.input_tokens, body.output_tokens, body.cache_read_tokens, body.cache_write_tokens
    tokens = Tokens(*counts, estimated=body.estimated)
    charge = Charge(tokens, prices.cost(body.model, tokens))

    def put(tx: UserTransaction) -> UsageRecord:
        users.require_active(tx.get(User, owner.user_id))  # Or the record would keep an erased user's name.
        if tx.get(UsageRecord, id) is None:
            fields = body.model_dump(include={"model", "agent", "billed_to"}) | charge.columns
            store.put(
                tx, id, Source(owner, metadata=body.metadata), **fields, **store.settled(REPORTED, body.duration_ms)
            )
            facts = {"record_id": id, "tokens": tokens.total, "billed_to": body.billed_to}
            actor = Actor(principal.credential_id, "admin")
            ledger.record(tx, "usage.reported", actor=actor, owner=owner, facts=facts, content={"model": body.model})
            tx.publish(feed.METERED, local=True)
        return tx.get_one(UsageRecord, id)

    record = await db.write_for(owner.user_id, put)
    warnings = []
    if record.cost_pico_usd is None:
        detail = (
            f"The price of `{body.model}` is unknown, so its cost is not counted. "
            "Name it as PROVIDER:MODEL, or give it a price in the operator's file."
        )
        warnings.append(Problem(code="unpriced_model", detail=detail))
    quota = await _check(db, prices, owner, body.model, body.billed_to)
    return UsageRecordCreated(**dict(feed.show(record)), quota=quota, warnings=warnings)


async def check(
    db: Database, prices: Prices, principal: Principal, model: str | None, billed_to: BilledTo
) -> QuotaCheck:
    principal.require("usage")
    return await _check(db, prices, principal.acting(), model, billed_to)


async def _check(db: Database, prices: Prices, owner: Owner, model: str | None, billed_to: BilledTo) -> QuotaCheck:
    unpriced = model if model and not prices.is_priced(model) else None

    def read(session: Session) -> QuotaCheck:
        if refusal := quotas.model_refusal(session, owner, unpriced_model=unpriced, billed_to=billed_to):
            return QuotaCheck(allowed=False, error=Problem(code=refusal.code, detail=refusal.detail), **refusal.extra)
        return QuotaCheck(allowed=True)

    return await db.read(read)

"""Usage from the past, which the API cannot make."""

from app.auth import users
from app.core.ids import new_id
from app.usage.models import UsageRecord


async def owner_of(service, user):
    await user.get("/v1/quotas")
    return (await users.get(service.services.db, user.name)).owner


async def store(service, owner, *records):
    """Adds settled records, which stay in the tail until something catches up."""

    def add(tx):
        for fields in records:
            tx.add(UsageRecord(id=new_id("use"), **{"meta": {}, "outcome": "completed"} | fields | owner.columns))

    await service.services.db.write(add, lock=owner.user_id)


async def set_quota(admin, metric, limit, **fields):
    return await admin.post("/v1/quotas", {"metric": metric, "limit": limit, "period": "month"} | fields, expect=201)

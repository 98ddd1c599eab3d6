"""The index behind `metadata[key]` follows its rows, and a filter gives the same pages for rare and common values."""

from sqlalchemy import delete, select, update

from app.calls.models import Call
from app.core.db.models import MetadataEntry
from tests.api.test_pages import walk
from tests.support.large import store_calls


async def test_the_index_follows_each_change_and_goes_with_an_erased_user(deployment):
    service = await deployment.start(worker=False)
    db, user = service.services.db, service.admin.as_user()

    async def entries():
        columns = select(MetadataEntry.row_id, MetadataEntry.key, MetadataEntry.value)
        return {tuple(row) for row in await db.read(lambda session: session.execute(columns).all())}

    await store_calls(service, user, 1)
    assert await entries() == set()
    first, second = await store_calls(service, user, 2, meta={"a b": 'é"', "c": "1"})
    assert len(await entries()) == 4

    await db.write(lambda tx: tx.exec(update(Call).where(Call.id == first).values(meta={"c": "2"})), lock=())
    await db.write(lambda tx: tx.exec(delete(Call).where(Call.id == second)), lock=())
    assert await entries() == {(first, "c", "2")}

    await service.admin.delete(f"/v1/users/{user.name}")
    assert await entries() == set()


async def test_rare_and_common_values_give_whole_pages_of_the_callers_rows(service, user):
    common = await store_calls(service, user, 230, meta={"kind": user.name})
    await store_calls(service, user, 3)
    await store_calls(service, service.admin.as_user(), 3, meta={"kind": user.name, "order": "7"})
    rare = await store_calls(service, user, 3, meta={"kind": user.name, "order": "7"})

    async def found(limit, **wanted):
        pages = await walk(user, "/v1/calls", limit=limit, **{f"metadata[{key}]": wanted[key] for key in wanted})
        return [call["id"] for page in pages for call in page][::-1]

    assert await found(100, kind=user.name) == common + rare
    assert await found(2, kind=user.name, order="7") == rare
    assert await found(2, kind=user.name, order="8") == []


async def test_a_gateway_call_adds_no_entry_and_is_still_found_by_its_client(service, user, notes):
    key = await user.post("/v1/keys", {"scopes": ["tools"]})
    params = {"name": "notes__read_note", "arguments": {"key": "k"}}
    await user.with_key(key["key"]).post("/mcp", {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
    await user.call("notes.read_note", {"key": "k"}, metadata={"gateway": "own", "order": user.name})

    by_client = {"metadata[gateway]": key["id"]}
    [call] = await user.list("/v1/calls", **by_client)
    assert (await user.get("/v1/usage", **by_client))["total"]["tool_calls"] == 1
    assert len(await user.list("/v1/calls", **{"metadata[gateway]": "own", "metadata[order]": user.name})) == 1
    of_call = select(MetadataEntry).where(MetadataEntry.row_id.endswith(call["id"].removeprefix("call")))
    assert await service.services.db.read(lambda session: session.execute(of_call).all()) == []

"""What each model request carried is compared with what the provider's server received."""

import secrets

from sqlalchemy import delete, func, select, update

from app.core.db.sizes import row_bytes
from app.core.db.statements import table_of
from app.runs.models import Conversation
from app.runs.request_records.models import ModelRequest, PromptPart
from tests.accounts.helpers import tables_holding
from tests.providers import MODELS, Call, Fail, Say
from tests.runs.features.context.helpers import ASKS, across_a_restart, play
from tests.runs.features.context.test_transforms import PAGE, transforms
from tests.runs.test_team_agents import save
from tests.support.stalling import READ_ONLY


def add_page_tool(vendor):
    vendor.add_tool("page", lambda arguments, ctx: "Page 0.".ljust(2_000, "x"), annotations=READ_ONLY)


async def requests_of(client, run, **params):
    return await client.list(f"/v1/runs/{run['id']}/requests", **params)


def text_of(messages):
    return "".join(part.get("text", "") for message in messages for part in message["content"])


async def stored(service, table):
    """The number of rows, and their bytes."""
    sums = select(func.count(), func.sum(row_bytes(table_of(table)))).select_from(table)
    return await service.services.db.read(lambda session: tuple(session.execute(sums).one()))


async def test_each_request_shows_what_was_sent_after_compaction_reminders_and_transforms(deployment, vendor, model):
    add_page_tool(vendor)
    play(model, [*[PAGE] * 7, ASKS, PAGE, Say("Done.")])
    fields = {"reminders": [{"every": 1, "text": "Be brief."}], "compaction": {"window": 4_000}}
    fields |= {"instructions": "Help {name}.", "variables": {"name": "Ada"}, "model_settings": {"temperature": 0.5}}
    async with across_a_restart(deployment, vendor, config=transforms("hide_pages", "sign"), **fields) as (user, run):
        shown = await requests_of(user, run)
        assert await user.get(f"/v1/runs/{run['id']}/requests/3") == shown[2]
        await user.get(f"/v1/runs/{run['id']}/requests/{len(shown) + 1}", expect=404)

    assert [each["number"] for each in shown] == list(range(1, len(model.requests) + 1))
    for each, sent in zip(shown, model.requests, strict=True):
        assert each["instructions"].strip() == sent.instructions.strip()
        assert text_of(each["messages"]).replace("\n", "") == "".join(m.text for m in sent.messages).replace("\n", "")
        assert [tool["name"] for tool in each["tools"]] == list(sent.tools)
    assert [each["purpose"] for each in shown].count("summary") == 1
    assert (shown[0]["variables"], shown[0]["settings"]["temperature"]) == ({"name": "Ada"}, 0.5)
    assert [each["position"] for each in shown[1]["messages"]] == [0, None, 1, None, None]
    assert sum(each["usage"]["input_tokens"] for each in shown) == run["usage"]["input_tokens"]


async def test_retries_and_fallbacks_have_their_errors_and_older_requests_their_usage(service, user, model):
    first, second = list(MODELS.values())[:2]
    model.script(Fail(500), Fail(400), Say("{}"))
    run = await user.run(model=first, fallback_models=[second], output_schema={"type": "object"})

    shown = await requests_of(user, run)

    assert [(each["model"], each["status"]) for each in shown] == [*[(first, "failed")] * 2, (second, "completed")]
    assert ("500" in shown[0]["error"]["detail"], shown[2]["error"]) == (True, None)
    assert shown[2]["output_schema"] == {"type": "object"}
    assert [each["messages"] for each in await requests_of(user, run, content=False)] == [None] * 3
    await service.services.db.write(lambda tx: tx.exec(delete(ModelRequest).filter_by(run_id=run["id"])), lock=())
    older = (await requests_of(user, run))[2]
    assert (older["recorded"], older["messages"], older["usage"]) == (False, None, shown[2]["usage"])


async def test_storage_grows_with_the_transcript_and_tools_are_stored_once_for_a_user(deployment, vendor, model):
    add_page_tool(vendor)
    vendor.add_tool("rare", lambda arguments, ctx: "", annotations=READ_ONLY)
    service = await deployment.start(config=transforms("hide_pages"))
    user, sizes, session = service.admin.as_user(), [], {}
    await user.connect(vendor.url)
    for _ in range(4):
        model.script(*[PAGE] * 10, Say("Done."))
        run = await user.run(instructions="Rule. " * 500, reminders=[{"every": 1, "text": "Be brief."}], **session)
        session = {"session_id": run["session_id"]}
        sizes.append((await stored(service, ModelRequest))[1] + (await stored(service, PromptPart))[1])

    # The fourth run sends over twice as many messages as the second.
    assert sizes[3] - sizes[2] < 1.25 * (sizes[1] - sizes[0]) < 1.25 * 11 * 2_600
    last = await user.get(f"/v1/runs/{run['id']}/requests/11")
    assert text_of(last["messages"]).count("Leaf") == text_of(last["messages"]).count("Be brief.") - 4 == 40
    before, model.respond = await stored(service, PromptPart), lambda request: Say("Done.")
    for _ in range(3):
        assert (await requests_of(user, await user.run()))[0]["tools"] == last["tools"]
    assert await stored(service, PromptPart) == before
    assert "prompt_parts" in await tables_holding(service.services, "notes__rare")
    await service.admin.delete(f"/v1/users/{user.name}")
    assert await stored(service, PromptPart) == await stored(service, ModelRequest) == (0, None)


async def test_instructions_are_hidden_from_whoever_cannot_read_the_agent(service, user, model):
    admin, secret = service.admin, {"instructions": "Secret {word}.", "reminders": [{"every": 1, "text": "Secret."}]}
    inner = await save(admin, f"inner-{user.name}", shared=True, **secret)
    outer = await save(admin, f"outer-{user.name}", shared=True, sub_agents=[inner["id"]])
    own = await save(user, "own", instructions="Mine.")
    model.script(Call("delegate", {"agent": inner["name"], "task": "Go."}), Say("Done."), Say("Done."), Say("Done."))
    parent = await user.run(agent=outer["id"], variables={"word": "Secret"})
    [child], own_run = await user.list("/v1/runs", parent_run_id=parent["id"]), await user.run(agent="own")
    token = user.with_key((await user.post("/v1/tokens", {"agents": [outer["id"]]}))["token"])

    async def sees(client):
        [shown] = await requests_of(client, child)
        assert shown == await client.get(f"/v1/runs/{child['id']}/requests/1")
        assert ("Secret" in str(shown)) != shown["instructions_hidden"]
        assert text_of(shown["messages"][:1]) == "Go."
        return not shown["instructions_hidden"]

    assert (await sees(user), await sees(token)) == (True, False)
    for owner, agent in ((admin, outer), (admin, inner), (user, own)):
        await owner.delete(f"/v1/agents/{agent['id']}")
    assert (await sees(user), await sees(admin)) == (False, True)
    assert (await requests_of(user, own_run))[0]["instructions"] == "Mine."
    await admin.as_user().get(f"/v1/runs/{child['id']}/requests", expect=404)


async def test_a_teams_admin_gets_nothing_of_a_session_that_began_outside_the_team(service, model):
    """Version 1 let such a session go on, and one of its runs may still be waiting."""
    model.script(Say("Done."))
    user = service.admin.as_user(team=(team := secrets.token_hex(4)))
    run = await user.run("Confidential.")
    of_team = user.with_key((await service.admin.post("/v1/keys", {"name": "admin", "team": team}))["key"])
    assert "Confidential" in str(await requests_of(of_team, run))
    moved = update(Conversation).filter_by(id=run["session_id"]).values(team_id=None, team=None)
    await service.services.db.write(lambda tx: tx.exec(moved), lock=())

    [own], [shown] = await requests_of(user, run), await requests_of(of_team, run)

    assert (text_of(own["messages"]), shown["messages"], shown["usage"]) == ("Confidential.", None, own["usage"])

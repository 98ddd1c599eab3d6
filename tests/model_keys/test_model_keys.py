"""A team's own model key. Each key that is used has a loopback `base_url`, so that no real provider is called."""

import asyncio
import secrets
from decimal import Decimal

import pytest
from sqlalchemy import event, select
from sqlalchemy.engine import Engine
from starlette.responses import RedirectResponse, Response

from app.core import rotation
from app.core.db.statements import table_of
from app.model_keys.models import ModelKey
from app.usage import feed, rollups
from tests.providers import KEY, MODELS, Call, Fail, ModelServer, Say
from tests.providers.tokens import AWS_KEY_ID, service_account
from tests.runs.helpers import picture
from tests.support.databases import new_encryption_key
from tests.support.deployment import new_deployment
from tests.support.http import serving
from tests.support.waiting import until

TEAM_KEY, NEXT_KEY = "the-teams-own-key-3b7e1d", "the-teams-next-key-90c4aa"
CLAUDE, GPT = MODELS["anthropic"], MODELS["openai"]


@pytest.fixture(scope="module")
async def their_server():
    async with ModelServer([TEAM_KEY, NEXT_KEY]) as server:
        yield server


@pytest.fixture
def theirs(their_server):
    """The team's own endpoint. `model` is the operator's."""
    their_server.reset()
    return their_server


class Team:
    def __init__(self, admin):
        self.admin, self.name = admin, f"team-{secrets.token_hex(4)}"
        self.path, self.user = f"/v1/teams/{self.name}/model-keys", admin.as_user(team=self.name)

    async def save(self, url, provider="anthropic", key=TEAM_KEY, expect=None, **fields):
        return await self.admin.put(
            f"{self.path}/{provider}", {"api_key": key, "base_url": url, **fields}, expect=expect
        )

    async def payers(self):
        return [record["billed_to"] for record in await self.admin.list("/v1/usage/records", team=self.name)]


async def new_team(admin):
    await admin.post("/v1/teams", {"team": (team := Team(admin)).name})
    return team


@pytest.fixture
async def team(admin):
    return await new_team(admin)


async def test_the_teams_key_pays_until_it_is_deleted(service, team, user, model, theirs):
    model.respond = theirs.respond = lambda request: Say("Hi")
    saved = await team.save(f" {theirs.url}/v1/ ", key=f" {TEAM_KEY}\n")
    await team.user.run()
    await user.run()
    await team.save(theirs.url, key=NEXT_KEY)
    await team.user.run()
    [row] = await service.services.db.scan(
        lambda session: session.execute(select(table_of(ModelKey)).filter_by(team=team.name)).all()
    )
    listed = await team.admin.list(team.path)
    await team.admin.delete(f"{team.path}/anthropic")
    await team.user.run()

    assert [each.key for each in theirs.requests] == [TEAM_KEY, NEXT_KEY]
    assert [each.key for each in model.requests] == [KEY, KEY]
    assert await team.payers() == ["team", "team", "deployment"]
    assert (saved["provider"], saved["hint"], saved["base_url"]) == ("anthropic", "…7e1d", theirs.url)
    assert [each["id"] for each in listed] == [saved["id"]]
    await team.admin.get(f"{team.path}/anthropic", expect=404)
    entries = [each for each in await team.admin.list("/v1/ledger", team=team.name) if "model_key" in each["kind"]]
    assert [each["kind"] for each in entries] == ["model_key.deleted", "model_key.saved", "model_key.saved"]
    assert "the-teams" not in str((saved, row, listed, entries))


async def test_reports_and_exports_say_who_paid(service, team, model, theirs):
    model.respond = theirs.respond = lambda request: Say("Hi")
    await team.save(theirs.url)
    for name in (CLAUDE, CLAUDE, GPT):
        await team.user.run(model=name)
    await feed.catch_up(service.services.db)

    rows = await team.admin.list("/v1/usage", team=team.name, group_by="billed_to,model")
    only = await team.user.get("/v1/usage", billed_to="deployment")
    csv = await team.user.send("GET", "/v1/usage", params={"group_by": "billed_to", "format": "csv"})

    assert [(row["billed_to"], row["model"], row["model_requests"]) for row in rows] == [
        ("deployment", GPT, 1),
        ("team", CLAUDE, 2),
    ]
    assert only["total"]["cost_usd"] == rows[0]["cost_usd"]
    assert [line.split(",")[0] for line in csv.text.splitlines()] == ['"billed_to"', '"deployment"', '"team"']


def test_the_deployments_rollups_keep_the_keys_of_version_1():
    assert rollups.key_of((*[None] * 7, "deployment")) == "01337f9d0595c87cc22f6030"


async def test_sub_agents_summaries_and_schedules_use_it(team, model, theirs):
    await team.save(theirs.url)
    await team.user.post("/v1/agents", {"name": "helper", "description": "Helps."})
    theirs.script(Call("delegate", {"agent": "helper", "task": "Help."}))
    theirs.respond = lambda request: Say("Done. " * 50)

    run = await team.user.finished(await team.user.start("Go. " * 500, sub_agents=["helper"]))
    compacting = await team.user.post(f"/v1/sessions/{run['session_id']}/compact", {"keep_tokens": 0})
    await team.user.finished(compacting)
    before = len(theirs.requests)
    schedule = await team.user.post("/v1/schedules", {"agent": "helper", "cron": "0 0 1 1 *", "input": "Go."})
    await team.user.finished(await team.user.post(f"/v1/schedules/{schedule['id']}/run"))

    assert (run["status"], before, model.requests) == ("completed", 4, [])
    assert await team.payers() == ["team", "deployment", *["team"] * 4]  # The second is the call of `delegate`.


@pytest.mark.parametrize(
    ("step", "code"),
    [
        (Fail(401, message=f"Incorrect key {TEAM_KEY[:12]}***"), "provider_auth_failed"),
        (Fail(400, message=f"No {TEAM_KEY} here"), "model_request_refused"),
        (Fail(500, message=TEAM_KEY), "provider_unavailable"),
    ],
)
async def test_a_failure_names_the_teams_key_and_never_falls_back_to_the_operators(team, model, theirs, step, code):
    await team.save(theirs.url)
    theirs.respond = lambda request: step

    run = await team.user.run(fallback_models=[GPT])

    assert (run["status"], run["error"]["code"], model.requests) == ("failed", code, [])
    assert "the team's own key for `anthropic`" in run["error"]["detail"]
    assert "ANTHROPIC_" not in run["error"]["detail"]
    assert TEAM_KEY[:12] not in str((run, await team.user.events(run)))


async def test_a_fallback_model_uses_the_teams_key_for_its_provider(team, model, theirs):
    await team.save(theirs.url)
    await team.save(f"{theirs.url}/v1", "openai")
    model.script(Fail(400))
    theirs.script(Fail(400), Say("Hi"))

    run = await team.user.run(model=MODELS["google"], fallback_models=[CLAUDE, MODELS["openai-chat"], GPT])

    assert (run["output"], await team.payers()) == ("Hi", ["deployment", "team", "team"])


async def test_a_busy_endpoint_delays_only_its_team(team, user, model, theirs):
    await team.save(theirs.url)
    theirs.script(Fail(429, retry_after=600))
    model.script(Say("Hi"))
    waiting = await team.user.start(fallback_models=[GPT])

    async def delay():
        return (await team.user.get(f"/v1/runs/{waiting['id']}"))["delay"]

    assert "team's own key" in (await until(delay))["detail"]
    assert (await user.run())["output"] == "Hi"
    await team.user.post(f"/v1/runs/{waiting['id']}/cancel")


async def test_what_a_teams_endpoint_says_of_images_holds_for_that_team_alone(team, user, model, theirs):
    await team.save(f"{theirs.url}/v1", "openai-chat")
    theirs.script(Fail(400, message="image input is not supported"), Say("Blind."))
    model.script(Say("Teal."))

    for each in (team.user, user):
        await each.run([{"type": "image", "data": picture()}], model="openai-chat:sees")

    assert [len(request.messages[0].images) for request in (*theirs.requests, *model.requests)] == [1, 0, 1]


async def test_thinking_goes_back_only_to_the_account_that_wrote_it(team, model, theirs):
    model.respond = theirs.respond = lambda request: Say("Hi", thinking="Hm, so.")
    session = (await team.user.run(model=GPT))["session_id"]
    await team.save(f"{theirs.url}/v1", "openai")

    for _ in range(2):
        await team.user.run(model=GPT, session_id=session)

    assert [sum(len(each.signatures) for each in request.messages) for request in theirs.requests] == [0, 1]


async def test_a_redirect_is_not_followed(team, model):
    async with serving(RedirectResponse(f"{model.url}/v1/messages", 307)) as url:
        await team.save(url)
        run = await team.user.run()

    assert (run["error"]["code"], model.requests) == ("provider_url_invalid", [])
    assert "redirects are not followed" in run["error"]["detail"]


@pytest.mark.parametrize("usage", [(100, -(10**6), 0, 0), (10**6, 20, -(10**6) + 1, 0), (10**18, 10**18, 0, 0)])
async def test_counts_that_cannot_be_true_are_estimated(team, theirs, usage):
    await team.save(theirs.url)
    theirs.script(Say("Hi there", usage=usage))

    used = (await team.user.run())["usage"]

    assert used["estimated"]
    assert 0 < Decimal(used["cost_usd"]) < 1


async def test_which_quotas_count_what_the_team_pays(team, model, theirs):
    model.respond = theirs.respond = lambda request: Say("Hi")
    await team.save(theirs.url)
    await team.save(f"{theirs.url}/v1", "openai-chat")
    own = team.admin.with_key((await team.admin.post("/v1/keys", {"name": "own", "team": team.name}))["key"])

    async def quota(author, metric, limit):
        return (
            await author.post("/v1/quotas", {"team": team.name, "metric": metric, "period": "month", "limit": limit})
        )["id"]

    async def used(id):
        return Decimal((await team.admin.get(f"/v1/quotas/{id}"))["used"])

    cost, tokens = await quota(team.admin, "cost_usd", "0.0000001"), await quota(team.admin, "tokens", 1000)
    assert (await team.user.run(model=GPT))["status"] == "completed"
    assert (await team.user.run(model=GPT))["error"]["code"] == "quota_exceeded"
    operators = await used(cost)
    assert [(await team.user.run(model=each))["status"] for each in (CLAUDE, MODELS["openai-chat"])] == [
        "completed"
    ] * 2
    assert (await used(cost), await used(tokens)) == (operators, 360)

    await team.admin.delete(f"/v1/quotas/{cost}")
    assert await used(await quota(own, "cost_usd", "0.0001")) > operators
    assert (await team.user.run())["error"]["code"] == "quota_exceeded"


async def test_a_turn_reads_no_key_unless_the_team_has_one(team, model, theirs):
    await team.save(f"{theirs.url}/v1", "openai")
    model.respond = theirs.respond = lambda request: Say("Hi")
    reads = []

    def note(connection, cursor, statement, *rest):
        reads.extend(["secret"] if "model_keys.secret" in statement else [])

    event.listen(Engine, "before_cursor_execute", note)
    try:
        await team.user.run(model=CLAUDE)
        assert reads == []
        await team.user.run(model=GPT)
        assert reads == ["secret"]
    finally:
        event.remove(Engine, "before_cursor_execute", note)


async def test_only_the_teams_admins_and_the_operators_manage_it(admin, team, theirs):
    other = await new_team(admin)
    own, others = [
        admin.with_key((await admin.post("/v1/keys", {"name": "own", "team": each.name}))["key"])
        for each in (team, other)
    ]
    body = {"api_key": TEAM_KEY, "base_url": theirs.url}
    await own.put(f"{team.path}/anthropic", body)

    for caller, status in ((others, 404), (team.user, 403)):
        await caller.put(f"{team.path}/anthropic", body | {"api_key": NEXT_KEY}, expect=status)
        await caller.get(team.path, expect=status)
        await caller.get(f"{team.path}/anthropic", expect=status)
        await caller.delete(f"{team.path}/anthropic", expect=status)
    assert (await own.get(f"{team.path}/anthropic"))["hint"] == "…7e1d"


@pytest.mark.parametrize(
    ("provider", "fields", "code"),
    [
        ("antropic", {}, "unknown_provider"),
        ("openai", {"key": "sk-ant-api03-fake"}, "wrong_provider"),
        ("anthropic", {"key": "sk-proj-fake", "url": "https://a.example"}, "wrong_provider"),
        ("openai-chat", {"key": "sk-or-v1-fake"}, "wrong_provider"),
        ("google", {"key": '{"type": "service_account"}'}, "wrong_provider"),
        ("anthropic", {"key": "Bearer fake"}, "invalid_model_key"),
        ("anthropic", {"key": '"fake"'}, "invalid_model_key"),
        ("anthropic", {"key": " "}, "invalid_request"),
        ("anthropic", {"region": "eu-west-1"}, "invalid_model_key"),
        ("azure", {}, "invalid_model_key"),
        ("bedrock", {}, "invalid_model_key"),
        ("bedrock", {"key": AWS_KEY_ID, "region": "us-east-1"}, "invalid_model_key"),
        ("bedrock", {"region": "a.example/"}, "invalid_request"),
        ("vertex", {"key": '{"type": "external_account"}'}, "invalid_model_key"),
        ("vertex", {"token_uri": "http://a.example/token"}, "address_not_allowed"),
        ("anthropic", {"url": "http://a.example"}, "address_not_allowed"),
        ("anthropic", {"url": "wss://a.example"}, "address_not_allowed"),
        ("anthropic", {"url": "https://me:fake@a.example"}, "address_not_allowed"),
        ("anthropic", {"url": "https://a.example/?key=fake"}, "invalid_url"),
        ("anthropic", {"url": "https://a.example/***"}, "invalid_url"),
    ],
)
async def test_a_mistake_is_refused_and_nothing_is_stored(team, provider, fields, code):
    if "token_uri" in fields:
        fields = {"key": service_account(fields["token_uri"])}

    refusal = await team.save(**{"url": None, "provider": provider, "expect": 422} | fields)

    assert (refusal["code"], await team.admin.list(team.path)) == (code, [])
    assert "fake" not in str(refusal)


async def test_a_team_that_is_missing_suspended_or_erased_is_refused_and_erasure_takes_the_key(
    service, admin, team, theirs
):
    await Team(admin).save(theirs.url, expect=404)
    await team.save(theirs.url)
    await admin.patch(f"/v1/teams/{team.name}", {"disabled": True})
    assert (await team.save(theirs.url, expect=403))["code"] == "team_disabled"

    await admin.delete(f"/v1/teams/{team.name}", expect=204)

    await team.save(theirs.url, expect=410)
    assert await service.services.db.all(select(ModelKey.id).filter_by(team=team.name)) == []


class TestWithNoKeyOfTheOperators:
    @pytest.fixture(scope="class")
    @classmethod
    async def admin(cls, tmp_path_factory, model_server):
        config = f"""[providers]
            local.base_url = "{model_server.url}/v1"
            router = {{ base_url = "https://router.example/api/v1", api_key = "{KEY}" }}"""
        async with new_deployment(tmp_path_factory.mktemp("bare"), {"ANTHROPIC_BASE_URL": model_server.url}) as bare:
            yield (await bare.start(config=config, max_reply_bytes=100_000)).admin

    async def test_the_provider_works_and_is_listed_for_that_team_alone(self, admin, team, theirs):
        stranger = (await new_team(admin)).user
        await team.save(theirs.url)
        theirs.script(Say("Hi"))
        await team.user.post("/v1/agents", {"name": "mine", "model": CLAUDE})

        run = await team.user.run()

        assert (run["output"], run["model"]) == ("Hi", (await team.user.get("/v1/info"))["default_model"])
        for user, own in ((team.user, {"anthropic": "team"}), (stranger, {})):
            listed = {each["name"]: each["billed_to"] for each in await user.list("/v1/model-providers")}
            assert listed == own | {"local": "deployment", "router": "deployment"}
        refusal = await stranger.post("/v1/runs", {"input": "Go.", "model": CLAUDE}, expect=422)
        assert refusal["code"] == "provider_key_missing"

    async def test_where_a_key_with_no_address_would_go(self, team):
        """This team starts no run."""
        urls = [(await team.save(None, provider))["base_url"] for provider in ("anthropic", "router")]

        assert urls == ["https://api.anthropic.com", "https://router.example/api/v1"]
        assert "needs a `base_url`" in (await team.save(None, "local", expect=422))["detail"]

    async def test_an_endless_reply_is_cut_off(self, team):
        async with serving(Response(b": wait\n\n" * 20_000, media_type="text/event-stream")) as url:
            await team.save(url)
            run = await team.user.run()

        assert (run["error"]["code"], await team.payers()) == ("model_reply_too_large", ["team"])

    async def test_a_run_warns_of_what_is_assumed_about_an_unknown_deployment(self, team, theirs):
        await team.save(theirs.url, "azure")
        theirs.respond = lambda request: Say("Hi")

        unknown, known = [
            await team.user.run(model=each, model_settings={"thinking": "high"})
            for each in ("azure:prod", "azure:gpt-5.4")
        ]

        assert [each["code"] for each in unknown["warnings"]] == ["thinking_ignored", "window_assumed"]
        assert "128,000" in unknown["warnings"][1]["detail"]
        assert known["warnings"] == []


async def test_a_change_holds_for_the_next_turn_on_another_replica(deployment, model, theirs):
    if "DEPUTIZE_REDIS_URL" not in deployment.environ:
        pytest.skip("Replicas need PostgreSQL and Redis.")
    api, worker = await deployment.start(worker=False), await deployment.start()
    team, holds = await new_team(api.admin), [asyncio.Event() for _ in range(3)]
    unknown_tool = [Call("nothing", hold=hold) for hold in holds]
    model.script(unknown_tool[0], Say("Done."))
    theirs.script(*unknown_tool[1:])
    run, user_id = await team.user.start(), (await team.user.get("/v1/me"))["id"]

    async def is_told():
        return (await worker.services.access_cache.recent(user_id)).team_keys

    await model.received(1)
    await team.save(theirs.url)
    await until(is_told)
    holds[0].set()
    await theirs.received(1)
    await team.save(theirs.url, key=NEXT_KEY)
    holds[1].set()
    await theirs.received(2)
    await api.admin.delete(f"{team.path}/anthropic")
    holds[2].set()

    assert (await team.user.finished(run))["output"] == "Done."
    assert [each.key for each in theirs.requests] == [TEAM_KEY, NEXT_KEY]


async def test_the_key_outlives_a_rotation_of_the_encryption_keys(deployment, theirs):
    old, new = new_encryption_key(), new_encryption_key()
    async with deployment.running(worker=False, encryption_keys=old) as service:
        await (team := await new_team(service.admin)).save(theirs.url)
    async with deployment.running(worker=False, encryption_keys=f"{new},{old}") as service:
        await rotation.reseal_all(service.services)
    theirs.script(Say("Hi"))

    async with deployment.running(encryption_keys=new) as service:
        run = await service.admin.as_user(team=team.name).run()

    assert (run["output"], theirs.requests[0].key) == ("Hi", TEAM_KEY)

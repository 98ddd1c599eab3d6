"""Azure OpenAI, Bedrock, Vertex and named providers, against imitations that are held to each SDK's own types."""

import asyncio
import os
import tomllib
from contextlib import aclosing, asynccontextmanager
from dataclasses import replace
from decimal import Decimal

import pytest
from pydantic import ValidationError
from starlette.responses import Response

from app.agent.prompt import ModelSettings, Tokens
from app.agent.transcript import Text, UserEntry
from app.cli.doctor_providers import check_providers
from app.core.config import Config
from app.core.errors import Invalid
from app.core.outbound import Outbound, Proxies
from app.core.settings import Settings
from app.llm.client import ModelClient
from app.llm.errors import ModelError
from app.llm.prices import Prices
from app.llm.providers import BUILT_IN, ProviderDirectory, TeamKey, base_of, team_endpoint
from app.llm.sdk.transport import endpoint_client
from tests.llm.prompts import SEARCH, ignore, picture, prompt, result, stored
from tests.providers import KEY, Call, Cut, Fail, ModelServer, Request, Say, sdk_types
from tests.providers.tokens import AWS_KEY_ID, AWS_SECRET, TOKEN, TokenServer, service_account
from tests.support.deployment import clean_environ
from tests.support.egress_proxies import LOOPBACK_TOO, ImitatedProxy
from tests.support.http import bind_loopback, serving, url_of

AZURE, BEDROCK = "azure:gpt-5.4", "bedrock:us.anthropic.claude-sonnet-4-5-20250929-v1:0"
GEMINI, CLAUDE, NAMED = "vertex:gemini-3.8-flash", "vertex:claude-sonnet-4-5@20250929", "router:maker/model"
each_model = pytest.mark.parametrize("model", [AZURE, BEDROCK, GEMINI, CLAUDE, NAMED])
AMBIENT = "of-the-operator"


@pytest.fixture(autouse=True)
def _no_real_cloud(monkeypatch, tmp_path):
    """No SDK may find this machine's credentials, or ask a metadata address for them."""
    for name in os.environ.keys() - clean_environ().keys():
        monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "GOOGLE_APPLICATION_CREDENTIALS"):
        monkeypatch.setenv(name, str(tmp_path / "missing"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    monkeypatch.setenv("AZURE_TOKEN_CREDENTIALS", "EnvironmentCredential")


@pytest.fixture(scope="module")
async def imitations():
    tokens = TokenServer()
    async with ModelServer([KEY, TOKEN], {AWS_KEY_ID: AWS_SECRET}, check_types=True) as server, serving(tokens) as url:
        tokens.url = url
        yield server, tokens


@pytest.fixture
def server(imitations):
    imitations[0].reset()
    return imitations[0]


@pytest.fixture
def tokens(imitations):
    imitations[1].__init__()
    return imitations[1]


def config(text):
    return Config.model_validate(tomllib.loads(text))


def set_up(server, tokens):
    environ = {
        "AZURE_OPENAI_ENDPOINT": f"{server.url}/",
        "AZURE_OPENAI_API_KEY": KEY,
        "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": server.url,
        "AWS_REGION": "eu-west-1",
        "AWS_ACCESS_KEY_ID": AWS_KEY_ID,
        "AWS_SECRET_ACCESS_KEY": AWS_SECRET,
        "GOOGLE_VERTEX_BASE_URL": server.url,
        "GOOGLE_CLOUD_LOCATION": "europe-west4",
    }
    return environ, config(f"""
        [providers.azure]
        models = {{ prod = "gpt-5.4" }}
        [providers.bedrock]
        models = {{ "arn:aws:bedrock:eu-west-1:1:application-inference-profile/a1" = "us.anthropic.claude-sonnet-4-6" }}
        [providers.vertex]
        api_key = '''{service_account(f"{tokens.url}/google")}'''
        [providers.router]
        base_url = "{server.url}/v1"
        api_key = "{KEY}"
        headers = {{ X-Title = "Ours" }}
    """)


@pytest.fixture(scope="module")
async def models(imitations):
    environ, file = set_up(*imitations)
    async with aclosing(ModelClient(environ, file.providers)) as models:
        yield models


@asynccontextmanager
async def client(environ, text="", **options):
    async with aclosing(ModelClient(environ, config(text).providers, **options)) as models:
        yield models


async def failure(models, model, **options):
    with pytest.raises(ModelError) as raised:
        await models.stream(model, prompt(), ignore, **options)
    return raised.value


@each_model
async def test_an_odd_property_name_is_mapped_back_and_refused_thinking_is_dropped(server, models, model):
    tools = [replace(SEARCH, input_schema={"type": "object", "properties": {"filter[id]": {"type": "string"}}})]

    def respond(request):
        if any(message.signatures for message in request.messages):
            return Fail(400, message="The block is bound to a different conversation.")
        return Call(SEARCH.name, dict.fromkeys(request.tools[SEARCH.name]["schema"]["properties"], "7"), thinking="Hm.")

    server.respond, asked = respond, UserEntry(content=[Text(text="Find it")])

    first = stored((await models.stream(model, prompt(asked, tools=tools), ignore)).entry)
    second = await models.stream(model, prompt(asked, first, result(first.tool_calls[0]), tools=tools), ignore)

    assert first.tool_calls[0].arguments == second.entry.tool_calls[0].arguments == {"filter[id]": "7"}


@each_model
async def test_a_conversation_with_thinking_a_tool_and_an_image(server, models, model):
    asked, deltas = UserEntry(content=[Text(text="Look"), picture()]), []
    server.script(Call(SEARCH.name, {"query": "é"}, thinking="Let me see.", usage=(100, 20, 7, 0)), Say("It is teal."))
    settings = ModelSettings(thinking="low", temperature=0.5)

    first = await models.stream(model, prompt(asked, settings=settings), ignore)
    [call] = first.entry.tool_calls
    second = await models.stream(
        model, prompt(asked, stored(first.entry), result(call), settings=settings), deltas.append
    )

    assert (call.name, call.arguments, first.tokens) == (SEARCH.name, {"query": "é"}, Tokens(100, 20, 7))
    assert (second.entry.text, second.entry.stop_reason, second.entry.model) == ("It is teal.", "end", model)
    assert [delta.text for delta in deltas] == ["It ", "is teal."]
    sent = server.requests[1]
    assert (sent.model, sent.instructions, sent.tool_results) == (model.partition(":")[2], "Be brief.", ["Found it."])
    assert len(sent.messages[0].images) == 1
    assert bool(sent.messages[1].signatures) == (model != NAMED)
    assert not first.ignored_thinking


def test_the_check_of_types_refuses_what_an_sdk_would_not_send():
    body = {"stream": True, "max_tokens": 1, "messages": [{"role": "user", "content": [{"type": "text", "txt": ""}]}]}

    with pytest.raises(AssertionError, match=r"body\.messages"):
        sdk_types.check_request(Request("anthropic", "claude", body, {}))


async def test_each_request_goes_to_its_clouds_path_with_its_credentials(server, models):
    server.respond = lambda request: Say("Hi")

    for model in (AZURE, BEDROCK, GEMINI, CLAUDE, NAMED):
        await models.stream(model, prompt(), ignore)

    place = "projects/acme-project/locations/europe-west4/publishers"
    assert [(request.path, request.key) for request in server.requests] == [
        ("/openai/v1/responses", KEY),
        ("/model/us.anthropic.claude-sonnet-4-5-20250929-v1%3A0/converse-stream", AWS_KEY_ID),
        (f"/v1beta1/{place}/google/models/gemini-3.8-flash:streamGenerateContent", TOKEN),
        (f"/v1/{place}/anthropic/models/claude-sonnet-4-5@20250929:streamRawPredict", TOKEN),
        ("/v1/chat/completions", KEY),
    ]
    assert "/eu-west-1/bedrock/" in server.requests[1].headers["authorization"]
    assert [request.headers.get("x-title") for request in server.requests] == [None] * 4 + ["Ours"]


@each_model
@pytest.mark.parametrize(
    ("step", "code", "is_busy"),
    [
        (Fail(400, message=f"Bad {TOKEN}"), "model_request_refused", False),
        (Fail(403), "provider_auth_failed", False),
        (Fail(404), "unknown_model", False),
        (Fail(429), "provider_rate_limited", True),
        (Cut("Half", how="overloaded"), "provider_unavailable", True),
        (Cut("Half", how="drop"), "model_stream_cut", False),
        (Cut("Half"), "model_stream_cut", False),
    ],
)
async def test_a_failure_is_named_after_one_request(server, models, model, step, code, is_busy):
    server.script(step)

    error = await failure(models, model)

    assert (error.code, error.is_busy, len(server.requests)) == (code, is_busy, 1)
    assert error.tokens.estimated == isinstance(step, Cut)
    assert ("Bad [hidden]" in error.detail) == (code == "model_request_refused")


async def test_bedrock_says_when_a_prompt_is_too_long_and_a_turn_is_cut_short(server, models):
    server.script(Fail(400, message="Input is too long for requested model."), Call(SEARCH.name, stop="length"))

    assert (await failure(models, BEDROCK)).code == "context_overflow"
    assert (await models.stream(BEDROCK, prompt(), ignore)).entry.stop_reason == "length"


async def test_waiting_bedrock_streams_hold_no_thread(server, models):
    """The library's own client would stop at 40."""
    hold = asyncio.Event()
    server.script(*[Say("Slow one", hold=hold)] * 45, Say("Quick"))
    waiting = asyncio.gather(*(models.stream(BEDROCK, prompt(), ignore) for _ in range(45)))
    await server.received(45)

    assert (await models.stream(BEDROCK, prompt(), ignore)).entry.text == "Quick"
    hold.set()
    await waiting


async def test_a_deployment_name_thinks_and_costs_as_the_model_that_it_stands_for(server, tokens, models):
    server.respond, thinking = lambda request: Say("Hi"), prompt(settings=ModelSettings(thinking="high"))
    profile = "bedrock:arn:aws:bedrock:eu-west-1:1:application-inference-profile/a1"

    replies = [await models.stream(model, thinking, ignore) for model in ("azure:prod", "azure:other", profile)]

    assert [reply.ignored_thinking for reply in replies] == [False, True, False]
    known, unknown, on_bedrock = server.requests
    assert (known.model, known.body["reasoning"]["effort"], "reasoning" in unknown.body) == ("prod", "high", False)
    assert (f"bedrock:{on_bedrock.model}", "thinking" in on_bedrock.body["additionalModelRequestFields"]) == (
        profile,
        True,
    )
    prices = Prices({}, set_up(server, tokens)[1].providers)
    assert prices.cost("azure:prod", Tokens(1000)) == prices.cost(AZURE, Tokens(1000)) > 0
    assert [prices.is_priced(each) for each in (profile, BEDROCK, GEMINI, CLAUDE, "azure:other")] == [True] * 4 + [
        False
    ]
    assert prices.context_window("azure:prod") > 128_000


def test_a_named_provider_is_priced_by_its_address_or_by_the_operator():
    file = config("""
        [providers]
        router.base_url = "https://openrouter.ai/api/v1"
        local.base_url = "http://127.0.0.1:1/v1"
        [prices]
        "local:small" = { input = 1, output = 2 }
    """)
    prices = Prices(file.prices, file.providers)

    assert [prices.is_priced(each) for each in ("router:openai/gpt-5.4", "local:gpt-5.4")] == [True, False]
    assert prices.cost("local:small", Tokens(1_000_000, 1_000_000)) == Decimal(3)


async def test_a_named_provider_gets_nothing_that_is_meant_for_openai(server, monkeypatch):
    environ = {"OPENAI_API_KEY": AMBIENT, "OPENAI_ORG_ID": AMBIENT, "OPENAI_CUSTOM_HEADERS": f"X-Secret: {AMBIENT}"}
    for name, value in environ.items():
        monkeypatch.setenv(name, value)
    server.script(Say("Hi"))

    async with client(environ, f'providers.local.base_url = "{server.url}/v1/chat/completions"') as models:
        await models.stream("local:llama3:8b", prompt(), ignore)

    assert AMBIENT not in str(server.requests[0].headers)
    assert "authorization" not in server.requests[0].headers


async def test_each_clouds_own_chain_of_credentials_is_asked_once(server, tokens, monkeypatch, tmp_path):
    monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", f"{tokens.url}/aws")
    monkeypatch.setenv("AZURE_TOKEN_CREDENTIALS", "ManagedIdentityCredential")
    monkeypatch.setenv("IDENTITY_ENDPOINT", f"{tokens.url}/azure")
    monkeypatch.setenv("IDENTITY_HEADER", "fake")
    # A user's sign-in always renews at Google's own address, and a service account may ask Google for its regions.
    (tmp_path / "token").write_text("a-subject-token")
    (file := tmp_path / "google.json").write_text(
        f"""{{"type": "external_account", "audience": "fake", "subject_token_type": "fake",
        "token_url": "{tokens.url}/sts", "credential_source": {{"file": "{tmp_path / "token"}"}}}}"""
    )
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(file))
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "ours")
    server.respond = lambda request: Say("Hi")
    text = f"""[providers]
        azure = {{ base_url = "{server.url}" }}
        bedrock = {{ base_url = "{server.url}", region = "us-east-1" }}
        vertex = {{ base_url = "{server.url}", project = "ours" }}"""

    async with client({}, text) as models:
        for model in (AZURE, BEDROCK, GEMINI) * 2:
            await models.stream(model, prompt(), ignore)

    assert tokens.requests == ["/azure", "/aws", "/sts"]
    assert [request.key for request in server.requests] == [TOKEN, AWS_KEY_ID, TOKEN] * 2
    assert server.requests[1].headers["x-amz-security-token"] == "a-session-token"


@pytest.mark.parametrize("model", [AZURE, BEDROCK, GEMINI])
async def test_a_machine_with_no_credentials_sends_nothing(server, model):
    text = f"""[providers]
        azure = {{ base_url = "{server.url}" }}
        bedrock = {{ base_url = "{server.url}", region = "us-east-1" }}
        vertex = {{ base_url = "{server.url}", project = "ours" }}"""

    async with client({}, text) as models:
        error = await failure(models, model)

    assert (error.code, error.retryable, error.tokens, server.requests) == ("provider_auth_failed", False, Tokens(), [])


@pytest.mark.parametrize("model", [AZURE, BEDROCK, GEMINI])
def test_the_machines_own_credentials_are_not_used_unless_the_file_asks(model):
    environ = {"AZURE_OPENAI_ENDPOINT": "https://a.example", "AWS_REGION": "us-east-1", "GOOGLE_CLOUD_PROJECT": "ours"}

    with pytest.raises(Invalid, match=rf"add \[providers.{model.partition(':')[0]}\]"):
        ProviderDirectory(environ).resolve(model)


async def test_a_token_is_renewed_when_it_is_due_and_a_refusal_is_told_from_an_outage(server, tokens):
    environ, file = set_up(server, tokens)
    server.respond, tokens.expires_in, errors = lambda request: Say("Hi"), 1, []

    async with aclosing(ModelClient(environ, file.providers)) as models:
        await models.stream(GEMINI, prompt(), ignore)
        for tokens.status in (503, 400):
            errors.append(await failure(models, GEMINI))

    assert [(each.code, each.retryable) for each in errors] == [
        ("provider_unreachable", True),
        ("provider_auth_failed", False),
    ]


async def test_a_damaged_private_key_is_named(server, tokens):
    key = service_account(f"{tokens.url}/google", private_key="-----BEGIN PRIVATE KEY-----\ncut short")

    async with client({}, f"providers.vertex = {{ base_url = '{server.url}', api_key = '{key}' }}") as models:
        error = await failure(models, GEMINI)

    assert (error.code, "`private_key` cannot be read" in error.detail) == ("provider_auth_failed", True)


@pytest.mark.parametrize(
    ("model", "path", "key"),
    [
        ("anthropic:claude-sonnet-4-6", "", KEY),
        ("openai:gpt-5.4", "/v1", KEY),
        ("openai-chat:any", "/v1", KEY),
        ("google:gemini-3.8-flash", "", KEY),
        (NAMED, "/v1", KEY),
        (AZURE, "/openai/v1", KEY),
        (BEDROCK, "", KEY),
        (BEDROCK, "", f"{AWS_KEY_ID}:{AWS_SECRET}"),
        (GEMINI, "", KEY),
        (GEMINI, "", None),
        (CLAUDE, "", None),
    ],
)
async def test_nothing_of_the_operators_reaches_a_teams_address(server, tokens, monkeypatch, model, path, key):
    names = """OPENAI_API_KEY OPENAI_ADMIN_KEY OPENAI_ORG_ID OPENAI_PROJECT_ID ANTHROPIC_API_KEY ANTHROPIC_AUTH_TOKEN
        GOOGLE_API_KEY GOOGLE_CLOUD_PROJECT GOOGLE_CLOUD_LOCATION GOOGLE_CLOUD_QUOTA_PROJECT AZURE_OPENAI_API_KEY
        AWS_BEARER_TOKEN_BEDROCK AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY AWS_SESSION_TOKEN AWS_PROFILE AWS_REGION"""
    headers = f"X-Secret: {AMBIENT}\nAuthorization: Bearer {AMBIENT}\nX-Api-Key: {AMBIENT}"
    environ = dict.fromkeys(names.split(), AMBIENT) | dict.fromkeys(
        ("OPENAI_CUSTOM_HEADERS", "ANTHROPIC_CUSTOM_HEADERS"), headers
    )
    for name, value in environ.items():
        monkeypatch.setenv(name, value)
    text = f'providers.router = {{ base_url = "{tokens.url}", api_key = "{AMBIENT}", headers = {{ A = "{AMBIENT}" }} }}'
    team_key = TeamKey(key or service_account(f"{tokens.url}/google"), server.url + path, "us-east-1", "1")
    server.script(Say("Hi"))

    async with aclosing(Outbound(["127.0.0.1"])) as outbound, client(environ, text, outbound=outbound) as models:
        await models.stream(model, prompt(), ignore, team_key=team_key)

    [request] = server.requests
    assert request.key == (key or TOKEN).partition(":")[0]
    assert AMBIENT not in str(request)


@each_model
async def test_the_operators_and_a_teams_requests_go_through_the_egress_proxy(server, tokens, model):
    server.respond = lambda request: Say("Hi")
    key = service_account(f"{tokens.url}/google") if model.startswith("vertex") else KEY
    url = server.url + {AZURE: "/openai/v1", NAMED: "/v1"}.get(model, "")
    environ, file = set_up(server, tokens)

    async with ImitatedProxy().running() as proxy:
        environ |= {"HTTP_PROXY": proxy.url} | LOOPBACK_TOO
        async with (
            aclosing(Outbound(["127.0.0.1"], proxies=Proxies.read(environ))) as outbound,
            aclosing(ModelClient(environ, file.providers, outbound=outbound)) as models,
        ):
            await models.stream(model, prompt(), ignore)
            await models.stream(model, prompt(), ignore, team_key=TeamKey(key, url, "us-east-1", "1"))

    assert sum(f"{server.url}/" in line for line in proxy.lines) == len(server.requests) == 2
    assert sum(f"{tokens.url}/" in line for line in proxy.lines) == len(tokens.requests)


async def test_the_cookies_of_a_teams_address_are_not_kept():
    async with serving(Response(status_code=400, headers={"set-cookie": "a=1"})) as url:
        endpoint = team_endpoint(BUILT_IN["anthropic"], TeamKey(KEY, url, "", "1"))
        async with aclosing(Outbound(["127.0.0.1"])) as outbound:
            http = endpoint_client(endpoint, outbound.client())
            assert ((await http.post(url)).status_code, dict(http.cookies)) == (400, {})


@each_model
async def test_a_teams_address_and_token_endpoint_pass_the_guard_at_each_request(server, tokens, model):
    key = service_account(f"{tokens.url}/google") if model.startswith("vertex") else KEY

    async def resolve(host, port):
        return ["127.0.0.1"]

    async with (
        aclosing(Outbound([], resolver=resolve)) as outbound,
        client({}, 'providers.router.base_url = "https://a.example"', outbound=outbound) as models,
    ):
        url = server.url.replace("http://127.0.0.1", "https://models.example")
        error = await failure(models, model, team_key=TeamKey(key, url, "us-east-1", "1"))

    assert (error.code, error.retryable, error.tokens) == ("address_not_allowed", False, Tokens())
    assert (server.requests, tokens.requests) == ([], [])


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("providers.bedrok = {}", "needs a `base_url`"),
        ('providers.openai.api = "anthropic"', "is built in"),
        ('providers.azure.region = "eastus"', "is for Bedrock and Vertex"),
        ('providers."a:b".base_url = "https://a.example"', "pattern"),
    ],
)
def test_a_mistake_in_the_file_is_named(text, fault):
    with pytest.raises(ValidationError, match=fault):
        config(text)


@pytest.mark.parametrize("path", ["", "/", "/openai/v1/", "/openai/deployments/prod/chat/completions?api-version=2025"])
def test_any_address_that_azures_portal_shows_is_taken(path):
    assert base_of("azure", f"https://acme.example{path}") == "https://acme.example/openai/v1"


async def test_doctor_checks_each_provider(server, tokens):
    environ, file = set_up(server, tokens)
    server.respond = lambda request: Fail(404, message="No such model.")
    with bind_loopback() as closed:
        more = config(f"""[providers]
            no-v1.base_url = "{server.url}"
            down.base_url = "{url_of(closed)}"
            wrong = {{ base_url = "{server.url}/v1", api_key = "a-wrong-key" }}
            typo = {{ api = "azure", base_url = "{server.url}", api_key = "{KEY}", models = {{ prod = "gtp-5" }} }}
            lost = {{ api = "vertex" }}""")

        checks = await check_providers(Settings.load(environ), Config(providers=file.providers | more.providers))

    found = {check.name.removeprefix("provider "): f"{check.status} {check.detail}" for check in checks}
    assert [found[name][:2] for name in ("azure", "bedrock", "vertex", "router")] == ["ok"] * 4
    assert found["down"].startswith("failed Could not reach")
    assert "`api_key` in [providers.wrong]" in found["wrong"]
    assert "no price for typo:prod" in found["typo"]
    assert found["no-v1"].endswith("Check the address.")
    assert "needs a project" in found["lost"]

"""The official suite's server scenarios, through /mcp/{name} to a server of the same generation."""

import pytest

from app.core.settings import Settings
from app.main import open_api_process
from tests.conformance.fixture_upstream import Upstream
from tests.conformance.runner import REVISIONS, required, run_suite, task_scenarios
from tests.support.client import ADMIN_KEY, Client, http_client
from tests.support.deployment import new_deployment
from tests.support.http import bind_loopback, serving, url_of

pytestmark = [pytest.mark.conformance, pytest.mark.timeout(400)]

# docs/gateway.md gives the reason.
NEEDS_A_DEPRECATED_FEATURE = {
    "logging-set-level": "logging",
    "tools-call-with-logging": "logging",
    "tools-call-sampling": "sampling",
    "input-required-result-basic-sampling": "sampling",
    "input-required-result-capability-check": "sampling",
    "input-required-result-basic-list-roots": "roots",
    "input-required-result-multiple-input-requests": "sampling and roots",
}


def adding_key(app, key):
    """The suite cannot send one."""

    async def relay(scope, receive, send):
        await app(scope | {"headers": [*scope["headers"], (b"authorization", f"Bearer {key}".encode())]}, receive, send)

    return relay


@pytest.fixture(scope="module")
async def results(tmp_path_factory):
    async with new_deployment(tmp_path_factory.mktemp("service")) as deployment:
        listener = bind_loopback()
        settings = Settings.load(deployment.variables(public_url=url_of(listener)))
        async with (
            open_api_process(settings) as service,
            serving(service.api, listener) as url,
            http_client(base_url=url) as http,
        ):
            admin = Client(http, {"Authorization": f"Bearer {ADMIN_KEY}"})
            return {
                each: await run_scenarios(each, service, admin.as_user(), tmp_path_factory.mktemp(each))
                for each in REVISIONS
            }


async def run_scenarios(revision, service, user, folder):
    async with Upstream("modern" if revision >= "2026" else "legacy") as upstream:
        await user.connect(upstream.url, "fixture")
        await user.allow("fixture.*")
        token = (await user.post("/v1/tokens", {"scopes": ["tools"]}))["token"]
        async with serving(adding_key(service.api, token)) as url:
            return await run_suite("server", revision, folder, "--url", f"{url}/mcp/fixture")


def cases():
    for revision in REVISIONS:
        for scenario in required("server", revision):
            feature = NEEDS_A_DEPRECATED_FEATURE.get(scenario)
            expected = pytest.mark.xfail(reason=f"needs {feature}", raises=AssertionError, strict=True)
            yield pytest.param(revision, scenario, marks=[expected] if feature else [])


# docs/gateway.md gives the reasons.
TASK_EXCEPTIONS = {
    "tasks-required-task-error": "a client without tasks gets the result",
    "tasks-status-notifications": "the suite skips its only check",
}


@pytest.mark.parametrize("scenario", task_scenarios())
def test_the_gateway_passes_the_task_scenarios(request, results, scenario):
    if reason := TASK_EXCEPTIONS.get(scenario):
        request.applymarker(pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True))
    results[REVISIONS[-1]].assert_passed(scenario)


def test_all_ten_task_scenarios_are_listed():
    assert len(task_scenarios()) == 10


def test_all_sixty_seven_required_scenarios_are_listed():
    assert [len(required("server", revision)) for revision in REVISIONS] == [30, 37]


@pytest.mark.parametrize(("revision", "scenario"), list(cases()))
def test_the_gateway_passes_as_a_server(results, revision, scenario):
    results[revision].assert_passed(scenario)

"""The official suite's client scenarios, with the whole service as the client."""

import asyncio
import json
import shlex
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.conformance.application import HostApplication, ServiceRefused
from tests.conformance.runner import REVISIONS, required, run_suite
from tests.support.deployment import new_deployment

pytestmark = [pytest.mark.conformance, pytest.mark.timeout(400)]

CLIENT_CREDENTIALS = ["auth/client-credentials-basic", "auth/client-credentials-jwt"]
SCENARIOS = {revision: required("client", revision) + CLIENT_CREDENTIALS for revision in REVISIONS}
METADATA_URL = "https://conformance-test.local/client-metadata.json"  # A client id that the suite expects. Not fetched.

# The suite passes a client that stops for any reason in these, so each must stop for the right one.
REFUSALS = {
    "auth/scope-retry-limit": "still wants the scope mcp:admin",
    "auth/resource-mismatch": "resource_mismatch",
    "auth/iss-supported-missing": "issuer_mismatch",
    "auth/iss-wrong-issuer": "issuer_mismatch",
    "auth/iss-unexpected": "issuer_mismatch",
    "auth/iss-normalized": "issuer_mismatch",
    "auth/metadata-issuer-mismatch": "issuer_mismatch",
    "json-schema-ref-no-deref": "Method not found",  # Its server takes no calls. One is made so that we validate it.
}


@pytest.fixture(scope="module")
async def admin(tmp_path_factory):
    async with new_deployment(tmp_path_factory.mktemp("service")) as deployment:
        yield (await deployment.start(allow_hosts="127.0.0.1,localhost", client_metadata_url=METADATA_URL)).admin


@pytest.fixture(scope="module")
async def results_by_revision(admin, tmp_path_factory):
    return {
        revision: await run_scenarios(revision, admin, tmp_path_factory.mktemp("results")) for revision in REVISIONS
    }


async def run_scenarios(revision, admin, folder):
    """The suite's results, and how each scenario ended for the application."""
    endings = {}
    few_at_a_time = asyncio.Semaphore(4)  # One scenario measures a delay, which a busy loop would stretch.

    async def run_scenario(reader, writer):
        with closing(writer):
            scenario = json.loads(await reader.readline())
            if (name := scenario["name"]) in SCENARIOS[revision]:
                async with few_at_a_time:
                    application = HostApplication(admin.as_user(), name, scenario["url"], scenario["context"])
                    [endings[name]] = await asyncio.gather(application.run(), return_exceptions=True)

    async with await asyncio.start_server(run_scenario, "127.0.0.1", 0) as server:
        port = server.sockets[0].getsockname()[1]
        command = shlex.join([sys.executable, "-IS", str(Path(__file__).with_name("handover.py")), str(port)])
        results = await run_suite("client", revision, folder, "--command", command)
    return results, endings


def test_all_fifty_required_scenarios_are_listed():
    assert [len(required("client", revision)) for revision in REVISIONS] == [18, 32]


@pytest.mark.parametrize(
    ("revision", "scenario"), [(revision, name) for revision in REVISIONS for name in SCENARIOS[revision]]
)
def test_the_service_passes_as_a_client(results_by_revision, revision, scenario):
    results, endings = results_by_revision[revision]
    results.assert_passed(scenario, f"The application ended with: {endings.get(scenario)!r}")
    if scenario in REFUSALS:
        assert isinstance(endings[scenario], ServiceRefused)
        assert REFUSALS[scenario] in str(endings[scenario])
    elif endings[scenario]:
        raise endings[scenario]

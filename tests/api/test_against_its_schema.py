"""Schemathesis over the whole API: no 500, and no reply that breaks its schema.

FUZZ_EXAMPLES makes it longer, FUZZ_SEED different, and FUZZ_PATHS (prefixes, with commas) narrower.

Few generated requests get past validation and look-ups. So each is also cut up, and a piece of it grafted onto a
request that succeeds.
"""

import asyncio
import os
import socket
from collections import Counter
from contextlib import suppress
from random import Random
from urllib.parse import urlsplit

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis.errors import Unsatisfiable
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.core.failures import FailureGroup
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)
from structlog.testing import capture_logs

from app.core.outbound.dialer import Dialer
from tests.api.samples import Samples, respond
from tests.vendor import Vendor
from tests.vendor.oauth import OAuth

EXAMPLES, SEED = int(os.environ.get("FUZZ_EXAMPLES", "6")), int(os.environ.get("FUZZ_SEED", "1"))
ONLY = os.environ.get("FUZZ_PATHS", "")
CHECKS = [not_a_server_error, status_code_conformance, content_type_conformance, response_schema_conformance]
ENDLESS_STREAM = "/v1/events"


@pytest.fixture
async def guarded():
    async with Vendor(auth=OAuth()) as vendor:
        yield vendor


@pytest.fixture
def only_local_servers(monkeypatch, vendor, guarded, model):
    """Generated URLs may name any host, so nothing but the test's own servers is ever looked up or dialled."""
    ports = (vendor.port, guarded.port, urlsplit(model.url).port)

    async def only_our_own(self, destination):
        if destination.host != "127.0.0.1" or destination.port not in ports:
            raise socket.gaierror(socket.EAI_NONAME, "the name does not resolve")
        return ["127.0.0.1"]

    monkeypatch.setattr(Dialer, "_checked_addresses", only_our_own)


def generate(operation):
    """Cases that keep to the schema, and a quarter as many that break it."""
    cases = []
    for mode, count in ((GenerationMode.POSITIVE, EXAMPLES), (GenerationMode.NEGATIVE, EXAMPLES // 4 + 1)):

        @seed(SEED)
        @settings(
            max_examples=count, phases=[Phase.generate], database=None, deadline=None, suppress_health_check=HealthCheck
        )
        @given(operation.as_strategy(generation_mode=mode))
        def collect(case):
            cases.append(case)

        with suppress(Unsatisfiable):  # An operation with no input cannot be given a bad one.
            collect()
    return cases


class Fuzzer:
    def __init__(self, url, samples):
        self._url, self._samples, self._random = url, samples, Random(SEED)
        self.statuses, self.faults, self.reached, self.reached_by_generated = Counter(), {}, set(), set()

    async def fuzz(self, operation):
        self._operation, self._sample = operation, None
        sample = await self._fresh()
        if (reply := await self._send(sample.path, sample.headers, {}, sample.body)).status_code < 300:
            self.reached.add(operation.label)
        else:
            self.faults[operation.label, "its sample"] = reply.text
        for case in generate(operation):
            for send in (self._whole, self._grafted):
                if (await send(case, await self._fresh())).status_code < 300:
                    self.reached_by_generated.add(operation.label)

    async def _fresh(self):
        self._sample = self._sample or await self._samples.of(self._operation.method.upper(), self._operation.path)
        return self._sample

    async def _whole(self, case, sample):
        """As generated, though with a credential, and mostly with real ids."""
        path = self._random.choice([sample.path, sample.path, sample.path, case.path_parameters])
        caller = self._random.choice([sample.headers, sample.headers, self._samples.admin.headers])
        headers = {name: value for name, value in case.headers.items() if name.lower() != "authorization"}
        return await self._send(path, headers | caller, case.query, case.body)

    async def _grafted(self, case, sample):
        body = sample.body
        if isinstance(body, dict) and isinstance(case.body, dict):
            body = body | self._some_of(case.body, self._random.randint(1, 2))
        return await self._send(sample.path, sample.headers, self._some_of(case.query, 1), body)

    def _some_of(self, fields, count):
        return dict(self._random.sample(list(fields.items()), min(count, len(fields))))

    async def _send(self, path, headers, query, body):
        operation = self._operation
        media_types = operation.get_request_payload_content_types()
        content = {"body": body, "media_type": media_types[0]} if media_types else {}
        path = {name: value for name, value in path.items() if f"{{{name}}}" in operation.path}
        case = operation.Case(path_parameters=path, headers=dict(headers), query=query, **content)
        reply = await asyncio.to_thread(case.call, base_url=self._url, timeout=120, allow_redirects=False)
        self.statuses[reply.status_code] += 1
        try:
            case.validate_response(reply, checks=CHECKS)
        except FailureGroup as group:
            self.faults[operation.label, str(group.exceptions[0])[:300]] = group.message
        if reply.status_code < 300 and operation.method.upper() != "GET":
            self._sample = None  # It may be used up.
        return reply


@pytest.mark.fuzz
@pytest.mark.timeout(400 * EXAMPLES)
async def test_generated_requests_find_no_fault(only_local_servers, deployment, vendor, guarded, model):
    service = await deployment.start(allow_hosts=f"127.0.0.1:{vendor.port},127.0.0.1:{guarded.port}")
    model.respond = respond
    schema = schemathesis.openapi.from_dict(await service.admin.get("/openapi.json"))
    operations = [each.ok() for each in schema.get_all_operations() if each.ok().path != ENDLESS_STREAM]
    operations = [operation for operation in operations if operation.path.startswith(tuple(ONLY.split(",")))]
    fuzzer = Fuzzer(service.url, Samples(service, vendor, guarded))

    with capture_logs() as logs:
        # Last, since a generated quota may bind everyone.
        for operation in sorted(operations, key=lambda operation: "quotas" in operation.path):
            await fuzzer.fuzz(operation)

    print(
        f"\n{fuzzer.statuses.total()} requests: {dict(sorted(fuzzer.statuses.items()))}. Of {len(operations)} "
        f"operations, {len(fuzzer.reached)} gave a 2xx, and {len(fuzzer.reached_by_generated)} to generated input."
    )
    assert not fuzzer.faults, "\n\n".join(f"{label}: {what}\n{how}" for (label, what), how in fuzzer.faults.items())
    assert [line for line in logs if line["log_level"] == "error"] == []

import json
import signal

import httpx
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families
from starlette.requests import Request
from starlette.responses import Response

from tests.providers import Call, Say
from tests.support.client import http_client
from tests.support.http import serving
from tests.vendor import Vendor
from tests.vendor.oauth import OAuth, connect_with_consent

TOKEN = "a-token-that-only-reads-metrics"
TRACE_ID = "0af7651916cd43dd8448eb211c80319c"
CONTENT = "words-that-are-nobodys-business"


async def scrape(client):
    response = await client.send("GET", "/metrics")
    assert response.status_code == 200
    families = text_string_to_metric_families(response.text)
    return {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}


async def test_metrics_need_a_credential(admin, user):
    assert (await admin.http.get("/metrics")).status_code == 401
    await user.get("/metrics", expect=403)
    assert ("deputize_queue_depth",) in await scrape(admin)


async def test_a_run_shows_in_logs_metrics_and_one_trace_without_its_content(deployment, model):
    exported = []

    async def collector(scope, receive, send):
        exported.append(await Request(scope, receive).body())
        await Response()(scope, receive, send)

    async with serving(collector) as collector_url, Vendor(auth=OAuth()) as vendor:
        deployment.environ["OTEL_EXPORTER_OTLP_ENDPOINT"] = collector_url
        service = await deployment.spawn(metrics_token=TOKEN, log_level="debug", trusted_proxies="127.0.0.1")
        user, prometheus = service.admin.as_user(), service.admin.with_key(TOKEN)
        await connect_with_consent(user, vendor)
        model.script(Call("notes__write_note", {"key": "a", "text": CONTENT}), Say(CONTENT))
        headers = {"traceparent": f"00-{TRACE_ID}-b7ad6b7169203331-01", "X-Forwarded-For": "192.0.2.7"}
        accepted = await user.send("POST", "/v1/runs?wait=60", headers, json={"input": CONTENT})
        waiting = await scrape(prometheus)
        vendor.auth.expire_tokens()
        await user.approve(accepted.json()["waiting_on"][0]["approval_id"])
        run = await user.settled(accepted.json())
        done = await scrape(prometheus)
        await prometheus.get("/v1/runs", expect=401)
        async with http_client(transport=httpx.AsyncHTTPTransport(local_address="127.0.0.2")) as no_proxy:
            direct = await no_proxy.get(f"{service.url}/v1/runs", headers={"X-Forwarded-For": "192.0.2.7"})
        await service.kill(signal.SIGTERM)

    assert (waiting["deputize_approvals_pending",], waiting["deputize_runs", "awaiting_approval"]) == (1, 1)
    assert done["deputize_work_seconds_count", "runs", "completed"] == 1
    assert done["deputize_tool_seconds_count", "succeeded"] == done["deputize_refreshes_total", "ok"] == 1
    assert round(done["deputize_spend_usd_total", "anthropic"], 9) == float(run["usage"]["cost_usd"])

    lines = [json.loads(line) for line in service.log.read_text().splitlines() if line.startswith("{")]
    [logged] = [line for line in lines if line.get("request_id") == accepted.headers["x-request-id"]]
    assert (logged["route"], logged["status"], logged["client"]) == ("/v1/runs", 202, "192.0.2.7")
    [logged] = [line for line in lines if line.get("request_id") == direct.headers["x-request-id"]]
    assert logged["client"] == "127.0.0.2"
    assert any(line.get("run_id") == run["id"] for line in lines)

    batches = [ExportTraceServiceRequest.FromString(body) for body in exported]
    spans = [span for batch in batches for each in batch.resource_spans for span in each.scope_spans[0].spans]
    names = {span.name.split()[0] for span in spans if span.trace_id.hex() == TRACE_ID}
    assert names == {"POST", "invoke_agent", "chat", "execute_tool"}
    sent = vendor.received("tools/call")[-1].message["params"]["_meta"]["traceparent"].split("-")
    assert [(sent[1], s.name.split()[0]) for s in spans if s.span_id.hex() == sent[2]] == [(TRACE_ID, "execute_tool")]
    assert CONTENT.encode() not in b"".join(exported) + service.log.read_bytes()


async def test_a_worker_serves_probes_and_no_api(deployment):
    worker = await deployment.spawn("worker", metrics_token=TOKEN)
    assert (await scrape(worker.admin.with_key(TOKEN)))["deputize_processes",] == 1
    await worker.admin.get("/v1/runs", expect=404)

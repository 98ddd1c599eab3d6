"""Counts the input sent to a scripted model for one task: with all tools listed, with tool search, and in code mode.

    python -m bench.context_size

It needs Node and the servers in tests/interop, which `make test` installs.
"""

import asyncio
import json
import random
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import structlog

from app.runs.features.workspace.feature import PAGE_CHARS
from tests.interop.processes import NODE, NODE_MODULES, installed
from tests.interop.servers import EVERYTHING_STDIO
from tests.providers import MODELS, Call, ModelServer, Say
from tests.providers.requests import Request
from tests.support.deployment import Deployment, new_deployment
from tests.vendor import Vendor

MODES: dict[str, dict[str, Any]] = {"plain": {"tool_search": False}, "tool search": {}, "code": {"code_mode": True}}

_TASK = "Which orders are over 995 and more than 28 days late? Give their ids."
_PROGRAM = """\
orders = await shop__export_orders()
[order["id"] for order in orders if order["total"] > 995 and order["days_late"] > 28]"""
_RESULT_CHARS = 500_000
_NOUNS = (
    *("order", "customer", "invoice", "product", "refund", "shipment", "coupon"),
    *("supplier", "review", "warehouse", "payment", "return", "ticket"),
)
_REAL_SERVERS = {
    "everything": EVERYTHING_STDIO,
    "playwright": (*NODE, NODE_MODULES / "@playwright" / "mcp" / "cli.js", "--headless", "--isolated"),
}


@dataclass(frozen=True)
class InputSize:
    requests: list[int]
    """The characters of input in each request."""
    tools: list[str]
    """The names of the tools in the first request."""

    @property
    def total(self) -> int:
        return sum(self.requests)


def _make_orders() -> list[dict[str, Any]]:
    rng, orders, size = random.Random(9), [], 0
    while size < _RESULT_CHARS:
        order = {
            "id": f"ord_{len(orders):05}",
            "customer": f"cus_{rng.randrange(10_000):05}",
            "status": rng.choice(["open", "packed", "shipped"]),
            "total": round(rng.uniform(5, 1_100), 2),
            "days_late": rng.randrange(31),
        }
        orders.append(order)
        size += len(json.dumps(order)) + len(", ")
    return orders


def _matching_ids(orders: list[dict[str, Any]]) -> list[str]:
    return [order["id"] for order in orders if order["total"] > 995 and order["days_late"] > 28]


def _add_shop_tools(shop: Vendor, orders: list[dict[str, Any]]) -> None:
    """Gives the shop five small tools for each kind of record, and the export tool that the task needs."""
    for name in list(shop.tools):
        shop.remove_tool(name)
    for noun in _NOUNS:
        id = {"id": {"type": "string", "description": f"The id of the {noun}."}}
        fields = {"fields": {"type": "object", "description": f"Values for the {noun}, by field name."}}
        paging = {"limit": {"type": "integer"}, "cursor": {"type": "string", "description": "From the last page."}}
        verbs = {"get": id, "list": paging, "create": fields, "update": id | fields, "delete": id}
        for verb, properties in verbs.items():
            schema = {"type": "object", "properties": properties}
            description = f"{verb.capitalize()}s {noun} records in the shop."
            shop.add_tool(f"{verb}_{noun}", lambda *_: "", input_schema=schema, description=description)
    shop.add_tool(
        "export_orders",
        lambda *_: json.dumps(orders),
        description="Exports every order as a JSON list of {id, customer, status, total, days_late}.",
        annotations={"readOnlyHint": True},
    )


def _respond(request: Request) -> Say | Call | list[Call]:
    """The scripted model. It takes the fewest turns that its tools allow, and answers only from what it was sent."""
    called = [call.name for message in request.messages for call in message.tool_calls]
    if "search_tools" in request.tools and not called:
        return Call("search_tools", {"query": "export orders"})
    if "run_code" in request.tools:
        return Say(request.tool_results[-1]) if "run_code" in called else Call("run_code", {"code": _PROGRAM})
    if "shop__export_orders" not in called:
        return Call("shop__export_orders")
    start, *pages = request.tool_results[called.index("shop__export_orders") :]
    shown, whole = (int(number.replace(",", "")) for number in re.findall(r"first ([\d,]+) of ([\d,]+)", start)[0])
    if not pages:
        [id] = re.findall(r'call_id "(\w+)"', start)
        offsets = range(shown, whole, PAGE_CHARS)
        return [Call("read_result", {"call_id": id, "offset": offset, "limit": PAGE_CHARS}) for offset in offsets]
    text = start[:shown] + "".join(page.rpartition("\n[Characters")[0] for page in pages)
    return Say(json.dumps(_matching_ids(json.loads(text))))


def _input_chars(request: Request) -> int:
    """The size of what the model reads, without the envelope and escaping of the provider's wire format."""
    calls = [[call.name, call.arguments] for message in request.messages for call in message.tool_calls]
    structured = json.dumps([request.tools, calls], separators=(",", ":"), ensure_ascii=False)
    return len(request.instructions) + len(structured) + sum(len(message.text) for message in request.messages)


async def measure(deployment: Deployment, model: ModelServer) -> dict[str, InputSize]:
    installed(NODE_MODULES)
    listed = [f"[servers.{name}]\ncommand = {json.dumps([*map(str, argv)])}" for name, argv in _REAL_SERVERS.items()]
    user = (await deployment.start(config="\n".join(listed))).admin.as_user()
    orders, measured = _make_orders(), {}
    async with Vendor() as shop:
        _add_shop_tools(shop, orders)
        await user.connect(shop.url, name="shop")
        for name in _REAL_SERVERS:
            await user.post("/v1/connections", {"name": name, "server": name})
        for mode, fields in MODES.items():
            model.reset()
            model.respond = _respond
            run = await user.run(_TASK, connections=["shop", *_REAL_SERVERS], compaction={"auto": False}, **fields)
            if run["status"] != "completed" or json.loads(run["output"]) != _matching_ids(orders):
                raise RuntimeError(f"The {mode} run gave the wrong answer: {run['error'] or run['output']}")
            measured[mode] = InputSize([*map(_input_chars, model.requests)], list(model.requests[0].tools))
    return measured


async def main() -> None:
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger("warning"))
    with tempfile.TemporaryDirectory() as folder:
        async with ModelServer() as model:
            environ = model.environ | {"DEPUTIZE_DEFAULT_MODEL": MODELS["anthropic"]}
            async with new_deployment(Path(folder), environ) as deployment:
                measured = await measure(deployment, model)
    plain = measured["plain"]
    counts = [f"{sum(tool.startswith(name) for tool in plain.tools)} {name}" for name in (*_REAL_SERVERS, "shop")]
    print(f"{len(plain.tools)} tools: {', '.join(counts)}. Input is in characters.\n")
    print("| Mode | Requests | First request | All requests | Against plain |\n|---|---|---|---|---|")
    for mode, each in measured.items():
        change = "" if each is plain else f"{1 - each.total / plain.total:.1%} less"
        print(f"| {mode} | {len(each.requests)} | {each.requests[0]:,} | {each.total:,} | {change} |")


if __name__ == "__main__":
    asyncio.run(main())

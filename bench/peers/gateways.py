"""Starts the other MCP gateways in front of the trivial server, each as one process with its best settings."""

import json
import secrets
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, closing
from dataclasses import dataclass
from pathlib import Path

from joserfc import jwt
from joserfc.jwk import OctKey

from bench import work
from bench.client import Client
from bench.load import Operation
from bench.peers import environments
from bench.processes import Family, started
from bench.stage import Stage
from tests.support.http import free_port


@dataclass(frozen=True)
class Gateway:
    name: str
    call: Operation
    family: Family
    seconds_to_ready: float


@asynccontextmanager
async def _serving(
    command: Sequence[object], log: Path, environ: Mapping[str, str], *, health: str
) -> AsyncIterator[tuple[Client, Family, float]]:
    """The port is added to the end of the command."""
    port, began = free_port(), time.perf_counter()
    async with started([*command, port], log, environments.environ(**environ)) as peer:
        with closing(Client(port)) as client:
            await peer.until_answering(client, health)
            yield client, peer.family, time.perf_counter() - began


@asynccontextmanager
async def _fastmcp(stage: Stage) -> AsyncIterator[Gateway]:
    command = [environments.program("fastmcp"), environments.FOLDER / "fastmcp_proxy.py", stage.mcp_url]
    environ = {"FASTMCP_CHECK_FOR_UPDATES": "off", "FASTMCP_TELEMETRY_MODE": "off", "FASTMCP_LOG_LEVEL": "WARNING"}
    async with _serving(command, stage.new_folder() / "fastmcp.log", environ, health="/health") as (client, *process):
        yield Gateway(f"FastMCP {environments.version('fastmcp', 'fastmcp')}", work.calling([client], "echo"), *process)


@asynccontextmanager
async def _contextforge(stage: Stage) -> AsyncIterator[Gateway]:
    """It speaks only the older protocol, which it serves without a session."""
    folder, secret, admin = stage.new_folder(), secrets.token_urlsafe(48), "admin@example.com"
    turned_off = (
        *("RATE_LIMITING_ENABLED", "CSRF_ENABLED", "COMPRESSION_ENABLED", "LLMCHAT_ENABLED", "MCPGATEWAY_A2A_ENABLED"),
        *("STRUCTURED_LOGGING_ENABLED", "TOKEN_USAGE_LOGGING_ENABLED", "DB_METRICS_RECORDING_ENABLED"),
        *("METRICS_AGGREGATION_ENABLED", "MCPGATEWAY_CATALOG_ENABLED", "OTEL_ENABLE_OBSERVABILITY"),
    )
    environ = dict.fromkeys(turned_off, "false") | {
        "DATABASE_URL": f"sqlite:///{folder}/contextforge.db",
        "CACHE_TYPE": "memory",
        "SSRF_ALLOW_LOCALHOST": "true",
        "JWT_SECRET_KEY": secret,
        "AUTH_ENCRYPTION_SECRET": secrets.token_urlsafe(48),
        "PLATFORM_ADMIN_EMAIL": admin,
        **dict.fromkeys(("PLATFORM_ADMIN_PASSWORD", "BASIC_AUTH_PASSWORD", "DEFAULT_USER_PASSWORD"), f"Aa1!{secret}"),
    }
    claims = {
        "sub": admin,
        "iss": "mcpgateway",
        "aud": "mcpgateway-api",
        "jti": "bench",
        "exp": int(time.time()) + 3600,
    }
    token = jwt.encode({"alg": "HS256"}, claims | {"is_admin": True, "teams": None}, OctKey.import_key(secret))
    uvicorn = environments.program("contextforge", "uvicorn")
    command = [uvicorn, "mcpgateway.main:app", "--no-access-log", "--log-level=warning", "--port"]
    async with _serving(command, folder / "contextforge.log", environ, health="/health") as (client, *process):
        client = client.with_headers({"Authorization": f"Bearer {token}"})
        await client.post("/gateways", {"name": "trivial", "url": stage.mcp_url, "transport": "STREAMABLEHTTP"})
        name = f"ContextForge {environments.version('contextforge', 'mcp-contextforge-gateway')}"
        yield Gateway(name, work.calling([client], "trivial-echo", "/mcp/", version="2025-11-25"), *process)


@asynccontextmanager
async def _litellm(stage: Stage) -> AsyncIterator[Gateway]:
    folder, key = stage.new_folder(), f"sk-{secrets.token_hex(16)}"
    config = {
        "general_settings": {"master_key": key, "mcp_advertised_versions": [work.PROTOCOL]},
        "mcp_servers": {"trivial": {"url": stage.mcp_url, "transport": "http", "protocol_version": work.PROTOCOL}},
    }
    (folder / "config.yaml").write_text(json.dumps(config))
    never_fetched = ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "BLOG_POSTS", "POLICY_TEMPLATES")
    environ = {f"LITELLM_LOCAL_{name}": "True" for name in never_fetched}
    environ |= {"LITELLM_LOG": "ERROR", "LITELLM_MODE": "PRODUCTION"}
    command = [environments.program("litellm", "litellm"), "--config=config.yaml", "--host=127.0.0.1", "--port"]
    async with _serving(command, folder / "litellm.log", environ, health="/health/liveliness") as (client, *process):
        call = work.calling([client.with_headers({"Authorization": f"Bearer {key}"})], "trivial-echo", "/mcp/")
        yield Gateway(f"LiteLLM {environments.version('litellm', 'litellm')}", call, *process)


_GATEWAYS = {"fastmcp": _fastmcp, "contextforge": _contextforge, "litellm": _litellm}


def chosen(stage: Stage) -> list[Callable[[Stage], AbstractAsyncContextManager[Gateway]]]:
    return [start for name, start in _GATEWAYS.items() if name in stage.options.peers]

"""Starts the peers that Deputize is compared with, each as one process with its fastest settings.

Each peer has its own virtual environment, which `make bench` installs from the `.txt` file of its name in this folder.
"""

import json
import re
import secrets
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, closing
from dataclasses import dataclass
from pathlib import Path

from joserfc import jwt
from joserfc.jwk import OctKey

from bench import operations
from bench.client import BenchClient
from bench.comparison import SystemUnderTest
from bench.load import LoadWindow, Operation, WrongReply
from bench.paced_runs import PacedStreams, until_model_has
from bench.processes import ROOT, CannotRun, ChildProcess, ProcessTree, start_process
from bench.testbed import POSTGRES, Testbed
from tests.support.http import free_port

_FOLDER = Path(__file__).parent
PEER_NAMES = sorted(path.stem for path in _FOLDER.glob("*.txt"))
_CA_DIRECTORY = Path("/etc/ssl/certs")


def _program(peer: str, name: str = "python") -> Path:
    """The path of a program in the peer's virtual environment."""
    environment = ROOT / ".tools" / f"bench-{peer}"
    if not (environment / ".installed").exists():
        raise CannotRun(f"{peer} is not installed. Run `make bench PEERS={peer}`, or pass `--only ours`.")
    return environment / "bin" / name


def _version(peer: str, package: str) -> str:
    return str(re.findall(rf"^{package}==(\d+\.\d+\.\d+)", (_FOLDER / f"{peer}.txt").read_text(), re.MULTILINE)[0])


def _peer_environ(**variables: str) -> dict[str, str]:
    """Adds SSL_CERT_DIR, so that each new HTTP client in a peer does not have to read the whole CA bundle."""
    return variables | ({"SSL_CERT_DIR": str(_CA_DIRECTORY)} if _CA_DIRECTORY.is_dir() else {})


@dataclass(frozen=True)
class PeerGateway:
    name: str
    call: Operation
    processes: ProcessTree
    seconds_to_ready: float


@asynccontextmanager
async def _serving(
    command: Sequence[object], log: Path, environ: Mapping[str, str], *, health: str
) -> AsyncIterator[tuple[BenchClient, ProcessTree, float]]:
    """Starts a server on a free port, appended to `command`. Yields a client, its processes and its start time."""
    port, began = free_port(), time.perf_counter()
    async with start_process([*command, port], log, _peer_environ(**environ)) as peer:
        with closing(BenchClient(port)) as client:
            await peer.wait_until_ready(client, health)
            yield client, peer.processes, time.perf_counter() - began


@asynccontextmanager
async def _fastmcp(testbed: Testbed) -> AsyncIterator[PeerGateway]:
    command = [_program("fastmcp"), _FOLDER / "fastmcp_proxy.py", testbed.mcp_url]
    environ = {"FASTMCP_CHECK_FOR_UPDATES": "off", "FASTMCP_TELEMETRY_MODE": "off", "FASTMCP_LOG_LEVEL": "WARNING"}
    async with _serving(command, testbed.new_folder() / "fastmcp.log", environ, health="/health") as (client, *process):
        yield PeerGateway(
            f"FastMCP {_version('fastmcp', 'fastmcp')}", operations.call_operation([client], "echo"), *process
        )


@asynccontextmanager
async def _contextforge(testbed: Testbed) -> AsyncIterator[PeerGateway]:
    """ContextForge supports only the older protocol, which it serves without a session."""
    folder, secret, admin = testbed.new_folder(), secrets.token_urlsafe(48), "admin@example.com"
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
    uvicorn = _program("contextforge", "uvicorn")
    command = [uvicorn, "mcpgateway.main:app", "--no-access-log", "--log-level=warning", "--port"]
    async with _serving(command, folder / "contextforge.log", environ, health="/health") as (client, *process):
        client = client.with_headers({"Authorization": f"Bearer {token}"})
        await client.post("/gateways", {"name": "trivial", "url": testbed.mcp_url, "transport": "STREAMABLEHTTP"})
        name = f"ContextForge {_version('contextforge', 'mcp-contextforge-gateway')}"
        yield PeerGateway(
            name, operations.call_operation([client], "trivial-echo", "/mcp/", version="2025-11-25"), *process
        )


@asynccontextmanager
async def _litellm(testbed: Testbed) -> AsyncIterator[PeerGateway]:
    folder, key = testbed.new_folder(), f"sk-{secrets.token_hex(16)}"
    config = {
        "general_settings": {"master_key": key, "mcp_advertised_versions": [operations.PROTOCOL]},
        "mcp_servers": {
            "trivial": {"url": testbed.mcp_url, "transport": "http", "protocol_version": operations.PROTOCOL}
        },
    }
    (folder / "config.yaml").write_text(json.dumps(config))
    never_fetched = ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "BLOG_POSTS", "POLICY_TEMPLATES")
    environ = {f"LITELLM_LOCAL_{name}": "True" for name in never_fetched}
    environ |= {"LITELLM_LOG": "ERROR", "LITELLM_MODE": "PRODUCTION"}
    command = [_program("litellm", "litellm"), "--config=config.yaml", "--host=127.0.0.1", "--port"]
    async with _serving(command, folder / "litellm.log", environ, health="/health/liveliness") as (client, *process):
        call = operations.call_operation(
            [client.with_headers({"Authorization": f"Bearer {key}"})], "trivial-echo", "/mcp/"
        )
        yield PeerGateway(f"LiteLLM {_version('litellm', 'litellm')}", call, *process)


_GATEWAYS = {"fastmcp": _fastmcp, "contextforge": _contextforge, "litellm": _litellm}


def selected_gateways(testbed: Testbed) -> list[Callable[[Testbed], AbstractAsyncContextManager[PeerGateway]]]:
    return [start for name, start in _GATEWAYS.items() if name in testbed.options.peers]


@dataclass(frozen=True)
class _LangGraphStreams:
    testbed: Testbed
    peer: ChildProcess

    async def start(self, count: int) -> None:
        assert self.peer.process.stdin
        self.peer.process.stdin.write(b"%d\n" % count)
        await until_model_has(self.testbed, count)

    async def finish(self) -> list[list[float]]:
        assert self.peer.process.stdout
        await self.testbed.fake_servers.post("/release", {})
        if not (line := await self.peer.process.stdout.readline()):
            raise self.peer.failure("has stopped")
        if "wrong" in (reply := json.loads(line)):
            raise WrongReply(reply["wrong"])
        return list(reply["late_ms"])


@asynccontextmanager
async def langgraph_streams(testbed: Testbed) -> AsyncIterator[tuple[str, PacedStreams, ProcessTree]]:
    """Yields its name, its streams and its processes. Its readers are in its own process."""
    command = [_program("langgraph"), "-m", "bench.peers.langgraph_streams", testbed.model_url]
    environ = _peer_environ(PYTHONPATH=str(ROOT), LANGSMITH_TRACING="false")
    async with start_process(command, testbed.new_folder() / "langgraph.log", environ, piped=True) as peer:
        yield f"LangGraph {_version('langgraph', 'langgraph')}", _LangGraphStreams(testbed, peer), peer.processes


@asynccontextmanager
async def langgraph(testbed: Testbed, database: str) -> AsyncIterator[SystemUnderTest]:
    """Starts LangGraph. It is called in its own process, so it times its own runs and reports them over a pipe."""
    command = [_program("langgraph"), "-m", "bench.peers.langgraph_agent", testbed.model_url, testbed.mcp_url]
    environ = _peer_environ(PYTHONPATH=str(ROOT), LANGSMITH_TRACING="false")
    async with AsyncExitStack() as stack:
        servers = ProcessTree()
        if testbed.postgres and database == POSTGRES:
            command.append(await stack.enter_async_context(testbed.postgres.new_database()))
            servers = testbed.postgres.processes
        log = testbed.new_folder() / "langgraph.log"
        peer = await stack.enter_async_context(start_process(command, log, environ, piped=True))

        async def window(seconds: float, concurrency: int) -> LoadWindow:
            assert peer.process.stdin
            assert peer.process.stdout
            peer.process.stdin.write(f"{json.dumps([seconds, concurrency])}\n".encode())
            if not (line := await peer.process.stdout.readline()):
                raise peer.failure("has stopped")
            if "wrong" in (reply := json.loads(line)):
                raise WrongReply(reply["wrong"])
            return LoadWindow(**reply)

        name = f"LangGraph {_version('langgraph', 'langgraph')} on {database}"
        yield SystemUnderTest(name, window, peer.processes, servers, peer_database=database)

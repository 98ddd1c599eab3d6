import asyncio
import os
import shutil
import signal
import time
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

import pytest
import uvloop

from app.core.errors import SetupError
from app.core.queue.redis import REDIS_ERRORS, open_redis
from app.core.settings import Settings
from tests.support.http import free_port
from tests.support.redis_server import needs_redis, redis_server
from tests.support.tls import trusted_for
from tests.support.waiting import until

pytestmark = needs_redis


def connect(url="", timeout=1):
    return open_redis(Settings.load({"DEPUTIZE_REDIS_URL": url, "DEPUTIZE_REDIS_TIMEOUT_SECONDS": str(timeout)}))


async def refusal(url):
    with pytest.raises(SetupError, match="DEPUTIZE_REDIS_URL") as raised:
        async with connect(url):
            pass
    return str(raised.value)


async def write_when_it_works(redis):
    async def write():
        with suppress(*REDIS_ERRORS):
            return await redis.client.set("key", "written")

    await until(write)


@pytest.fixture
async def server():
    async with redis_server() as server:
        yield server


def test_a_write_to_a_socket_that_has_just_closed_raises_a_redis_error_and_the_pool_recovers():
    async def ping_twice():
        async with connect() as redis:
            pool = redis.client.connection_pool
            connection = await pool.get_connection()
            connection._writer.transport.abort()
            await connection._writer.wait_closed()

            with pytest.raises(REDIS_ERRORS, match="closed"):
                await connection.send_command("PING")

            await pool.release(connection)
            return await redis.client.ping()

    loop = uvloop.new_event_loop()
    try:
        assert loop.run_until_complete(ping_twice())
    finally:
        loop.close()


async def test_a_frozen_server_fails_every_waiting_command_and_gets_no_more_connections(server):
    # With these, only the breaker can end a wait.
    async with connect(f"{server.url}?socket_timeout=3600&socket_connect_timeout=3600") as redis:
        await asyncio.gather(*(redis.client.blpop(["none"], 0.05) for _ in range(4)))
        async with redis.client.pubsub() as pubsub:
            await pubsub.subscribe("topic")
            await pubsub.get_message(timeout=None)
            before = (await server.tell("INFO"))["total_connections_received"]
            server.freeze()

            waiting = [
                pubsub.get_message(timeout=None),
                redis.client.set("more than the socket's buffers hold", b"x" * 30_000_000),
                *(redis.client.get("key") for _ in range(200)),
            ]
            outcomes = await asyncio.gather(*waiting, return_exceptions=True)

        assert all(isinstance(outcome, REDIS_ERRORS) for outcome in outcomes)
        assert "DEPUTIZE_REDIS_TIMEOUT_SECONDS" in redis.fault
        for _ in range(200):
            with pytest.raises(REDIS_ERRORS, match="unavailable"):
                await redis.client.ping()
        server.thaw()
        await write_when_it_works(redis)
        assert redis.fault is None
        assert (await server.tell("INFO"))["total_connections_received"] - before < 10


async def test_a_stall_of_this_process_is_not_blamed_on_the_server(server):
    async with connect(f"{server.url}?socket_timeout=3600", timeout=2) as redis:
        blocked = asyncio.create_task(redis.client.blpop(["key"]))
        await server.tell("CLIENT", "PAUSE", 3_600_000, "WRITE")

        async def probe_is_waiting():
            clients = await redis.client.client_list()
            return any(client["cmd"] == "sunionstore" and "b" in client["flags"] for client in clients)

        await until(probe_is_waiting)
        time.sleep(2.2)  # noqa: ASYNC251
        await server.tell("CLIENT", "UNPAUSE")
        await server.tell("LPUSH", "key", "value")

        assert await blocked == (b"key", b"value")


async def test_a_full_server_still_serves_reads_and_does_not_stop_the_start(server):
    await server.tell("SET", "key", "kept")
    await server.tell("CONFIG", "SET", "maxmemory", 1)
    async with connect(server.url) as redis:
        assert "maxmemory" in redis.fault
        await until(lambda: probes_refused(server, 3))
        assert await redis.client.get("key") == b"kept"

        await server.tell("CONFIG", "SET", "maxmemory", 0)
        await until(lambda: redis.fault is None)
    assert await server.tell("KEYS", "*") == [b"key"]


async def probes_refused(server, count):
    return (await server.tell("INFO", "commandstats"))["cmdstat_sunionstore"]["rejected_calls"] >= count


async def test_a_loading_server_does_not_stop_the_start():
    async with redis_server("key-load-delay 2000", "loading-process-events-interval-bytes 1024") as server:
        await server.tell("MSET", *(part for key in range(5000) for part in (key, os.urandom(100))))
        await server.tell("SAVE")
        await server.stop()
        await server.start()
        async with connect(server.url, timeout=10) as redis:
            assert "loading" in redis.fault
            await server.tell("CONFIG", "SET", "key-load-delay", 0)
            await until(lambda: redis.fault is None)


@asynccontextmanager
async def proxy_to(ports):
    """As a name does, it leads each new connection to the last of `ports`, and leaves the old ones alone."""
    links = []

    async def copy(reader, writer):
        with suppress(OSError):
            while data := await reader.read(65536):
                writer.write(data)
        writer.close()

    async def relay(from_client, to_client):
        links.append(asyncio.current_task())
        from_server, to_server = await asyncio.open_connection("127.0.0.1", ports[-1])
        await asyncio.gather(copy(from_client, to_server), copy(from_server, to_client))

    async with await asyncio.start_server(relay, "127.0.0.1", 0) as proxy:
        yield f"redis://127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
        await asyncio.gather(*links)


async def test_after_a_demotion_every_connection_moves_to_the_new_primary(server):
    async with redis_server() as new, proxy_to(ports := [server.port]) as url, connect(url) as redis:
        await asyncio.gather(*(redis.client.blpop(["none"], 0.05) for _ in range(5)))
        await server.tell("REPLICAOF", "127.0.0.1", new.port)
        await until(lambda: "replica" in (redis.fault or ""))

        ports.append(new.port)
        await until(lambda: redis.fault is None)

        await asyncio.gather(*(redis.client.incr("count") for _ in range(20)))
        assert await new.tell("GET", "count") == b"20"


def watching(primary, *more):
    return redis_server(
        f"sentinel monitor main 127.0.0.1 {primary.port} 1", "sentinel down-after-milliseconds main 1000", *more
    )


async def test_sentinels_lead_to_the_primary_and_then_to_its_successor():
    async with AsyncExitStack() as stack:
        start, login = stack.enter_async_context, ["user ours on >p@ss ~* &* +@all", "repl-diskless-sync-delay 0"]
        primary = await start(redis_server(*login))
        replica = await start(redis_server(*login, f"replicaof 127.0.0.1 {primary.port}"))

        async def is_in_sync():
            return (await replica.tell("INFO"))["master_link_status"] == "up"

        await until(is_in_sync)
        frozen, sentinel = await start(watching(primary)), await start(watching(primary, "requirepass other"))
        frozen.freeze()
        hosts = ",".join(f"127.0.0.1:{port}" for port in (free_port(), frozen.port, sentinel.port))
        redis = await start(connect(f"redis+sentinel://ours:p%40ss@{hosts}/main/2?sentinel_password=other"))
        await redis.client.set("first", 1)
        assert "db2" in await primary.tell("INFO")

        await primary.stop()
        await write_when_it_works(redis)

        assert (await redis.client.info())["tcp_port"] == replica.port
        assert "No master found for 'typo'" in await refusal(f"redis+sentinel://{hosts}/typo?sentinel_password=other")


async def test_tls_works_and_a_frozen_server_does_not_hold_up_closing(tmp_path):
    pem, port = tmp_path / "trusted.pem", free_port()
    with trusted_for("localhost", tmp_path):
        config = [f"tls-port {port}", f"tls-cert-file {pem}", f"tls-key-file {pem}", "tls-auth-clients no"]
        async with redis_server(*config) as server:
            async with connect(f"valkeys://localhost:{port}?socket_timeout=3600&socket_connect_timeout=3600") as redis:
                assert await redis.client.ping()
                server.freeze()
            with pytest.raises(REDIS_ERRORS, match="unavailable"):
                await redis.client.ping()


async def test_a_sentinel_or_a_replica_in_a_plain_url_is_refused_with_the_fix(server):
    async with watching(server) as sentinel, redis_server(f"replicaof 127.0.0.1 {server.port}") as replica:
        assert "If it is a sentinel, write the URL as redis+sentinel://" in await refusal(sentinel.url)
        assert "If it is a sentinel" in await refusal(f"{sentinel.url}/1")
        assert "replica. Name the primary" in await refusal(replica.url)


async def test_cluster_mode_is_refused_even_if_one_node_has_every_slot():
    async with redis_server("cluster-enabled yes", f"cluster-port {free_port()}") as node:
        assert "cluster mode off" in await refusal(node.url)
        assert await node.tell("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
        await until(lambda: node.tell("SET", "key", 1))
        assert "cluster mode off" in await refusal(node.url)
        assert "cluster mode off" in await refusal(f"{node.url}/1")


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("redis://:hunter2@{host}?timeot=1", "timeot"),
        ("redis://:hunter2@{host}?socket_timeout=soon", "socket_timeout"),
        ("redis://:hunter2@{host},{host}", "only sentinels can be listed"),
        ("redis+sentinel://:hunter2@{host}", "PRIMARY_NAME"),
        ("redis+sentinel://:hunter2@{host}/main", "not a sentinel"),
        ("redis+cluster://:hunter2@{host}", "cluster mode off"),
        ("redis://:hunter2@{host}", "password"),
    ],
)
async def test_a_mistake_in_the_url_is_named_without_its_password(server, url, cause):
    message = await refusal(url.format(host=f"127.0.0.1:{server.port}"))
    assert cause in message
    assert "hunter2" not in message


def parent_of(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])


def is_running(pid):
    with suppress(OSError):
        return bool(Path(f"/proc/{pid}/cmdline").read_text())


@pytest.mark.parametrize("fault", ["killed", "frozen", "frozen and orphaned", "socket deleted"])
async def test_the_private_server_is_restarted_and_leaves_nothing_behind(fault):
    async with connect(timeout=0.2) as redis:

        async def server_id():
            with suppress(*REDIS_ERRORS):
                return (await redis.client.info())["process_id"]

        first, folder = await until(server_id), Path(redis.client.connection_pool.connection_kwargs["path"]).parent
        if fault == "frozen and orphaned":
            os.kill(parent_of(first), signal.SIGKILL)
        if fault == "socket deleted":
            shutil.rmtree(folder)
        else:
            os.kill(first, signal.SIGKILL if fault == "killed" else signal.SIGSTOP)

        await until(lambda: not is_running(first))
        second = await until(server_id)
        assert second != first
        os.kill(second, signal.SIGSTOP)
    assert not is_running(second)
    assert not folder.exists()


async def test_a_program_that_does_not_start_is_named(tmp_path, monkeypatch):
    (tmp_path / "valkey-server").symlink_to(shutil.which("false"))
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)

    assert "valkey-server did not start" in await refusal("")

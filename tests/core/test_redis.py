import shutil

import pytest
import uvloop

from app.core.queue.redis import REDIS_ERRORS, open_redis


@pytest.mark.skipif(not shutil.which("redis-server"), reason="needs a private Redis")
def test_a_write_to_a_socket_that_has_just_closed_raises_a_redis_error_and_the_pool_recovers():
    async def ping_twice():
        async with open_redis(None) as redis:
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

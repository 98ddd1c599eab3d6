"""What a server says to a caller with no token."""

from dataclasses import replace

from app.connections.sessions import pool
from app.core.errors import DeputizeError, Invalid, UpstreamFailed
from app.core.ids import new_id
from app.core.runtime import Runtime
from app.upstream.exchange import Challenged, NotSent, Request, Target
from app.upstream.oauth.challenge import Challenge


async def knock(rt: Runtime, target: Target, seconds: float, *, must_answer: bool = False) -> Challenge | None:
    """The server's challenge, if it has one. Some let anyone shake hands, so this asks for the tools too."""
    target = replace(target, key=new_id("knock"))
    try:
        outcome = await pool(rt).send(target, Request("tools/list", {}, seconds))
    finally:
        await pool(rt).drop(target.key)
    if must_answer and isinstance(outcome, NotSent) and outcome.code != "not_mcp":
        raise failure(outcome)
    return Challenge.read(outcome.www_authenticate) if isinstance(outcome, Challenged) else None


def failure(outcome: NotSent) -> DeputizeError:
    match outcome.code:
        case "blocked":
            return Invalid("address_not_allowed", outcome.reason)
        case "not_mcp":
            return Invalid("not_an_mcp_server", outcome.reason)
        case "redirected":
            return Invalid("server_redirects", outcome.reason)
        case "process_failed":
            return UpstreamFailed("server_did_not_start", outcome.reason)
    return UpstreamFailed("server_unreachable", outcome.reason)

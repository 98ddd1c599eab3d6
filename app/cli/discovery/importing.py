"""Turns discovered servers into connections."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import count

from app.cli import masking
from app.cli.api import Api, ApiError
from app.cli.connecting import same_url
from app.cli.discovery.servers import Server
from app.cli.output import Json

_LONGEST_NAME = 44


def import_all(api: Api, servers: Sequence[Server]) -> Iterator[Json]:
    """An outcome for each. A second import changes nothing."""
    held = {connection["name"]: connection for connection in api.pages("/v1/connections")}
    done: list[tuple[Json, Json]] = []
    for server in servers:
        if server.obstacle:
            yield _outcome("skipped", server.obstacle)
        elif twin := next((outcome for request, outcome in done if request == server.request()), None):
            yield twin if twin["outcome"] == "failed" else twin | {"outcome": "exists"}
        else:
            ours = {outcome["connection"] for _, outcome in done}
            done.append((server.request(), _import(api, server, held, ours)))
            yield done[-1][1]


def _import(api: Api, server: Server, held: dict[str, Json], ours: set[str]) -> Json:
    request, stem = server.request(), _slug(server.name)
    as_shown = re.sub(r"(?<=[?&])([^=&]*)=[^&]+", rf"\1={masking.HIDDEN}", request["url"])
    for number in count(1):
        name = stem if number == 1 else f"{stem}-{number}"
        if name not in held:
            break
        # One of this import's own, at the same URL, is another account on that server.
        if name not in ours and same_url(held[name]["url"] or "", as_shown):
            return _outcome("exists", connection=held[name])
    try:
        held[name] = api.post("/v1/connections", {"name": name, **request})
    except ApiError as error:
        if error.status in (None, 400, 401, 403):
            raise
        return _outcome("failed", masking.message(error.detail, request["url"], server.headers.values()))
    return _outcome("imported", connection=held[name])


def _outcome(outcome: str, reason: str | None = None, connection: Json | None = None) -> Json:
    made = connection or {}
    return {"outcome": outcome, "reason": reason, "connection": made.get("name"), "status": made.get("status")}


def _slug(name: str) -> str:
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()
    slug = re.sub(r"[^a-z0-9_]+|__+", "-", plain).strip("-_") or "server"
    is_reserved = slug in ("deputize", "team") or slug.startswith("team-")
    return (f"my-{slug}" if is_reserved else slug)[:_LONGEST_NAME].rstrip("-_")

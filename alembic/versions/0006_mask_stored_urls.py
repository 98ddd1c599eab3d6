"""Mask stored URLs

A connection's real URL is already sealed in `access`. Webhooks' URLs are sealed at start, which has the keys.
"""

import json
import re
from urllib.parse import quote, unquote

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

WORD = (
    r"(mcp|sse|ws|wss|http|stream|streamable|rpc|jsonrpc|api|rest|messages?|servers?|services?|tools?|gateway|public"
    r"|docs|readonly|latest|beta|(web)?hooks?|events?|callbacks?|deputize|openai|anthropic|well-known|jwks|json"
    r"|v\d{1,2}((alpha|beta)\d?)?|[a-z])"
)
PLAIN_SEGMENT = re.compile(rf"(\.?{WORD}([-_.]{WORD}){{0,2}})?", re.IGNORECASE)

connections = sa.table("connections", *map(sa.column, ("id", "url", "last_error", "last_failure")))


def upgrade() -> None:
    op.add_column("webhooks", sa.Column("sealed_url", sa.Text(), nullable=True))
    database = op.get_bind()
    for row in database.execute(sa.select(connections).where(connections.c.url.is_not(None))).all():
        address, mark, query = row.url.partition("?")
        scheme, _, host, *segments = address.split("/")
        if keys := {segment for segment in segments if not PLAIN_SEGMENT.fullmatch(segment)}:
            url = "/".join([scheme, "", host, *("***" if segment in keys else segment for segment in segments)])
            errors = {name: without_keys(getattr(row, name), keys) for name in ("last_error", "last_failure")}
            change = connections.update().where(connections.c.id == row.id)
            database.execute(change.values(url=url + mark + query, **errors))
    for name, column in (("agents", "rules"), ("agent_versions", "definition")):
        table = sa.table(name, sa.column("id"), sa.column(column))
        for id, text in database.execute(sa.select(table).where(table.c[column].contains("://"))).all():
            stored = json.loads(text)
            for rule in stored if column == "rules" else stored["rules"]:
                if "://" in (server := rule.get("server") or ""):
                    rule["server"] = origin_if_it_may_hold_a_key(server)
            database.execute(table.update().where(table.c.id == id).values({column: json.dumps(stored)}))


def origin_if_it_may_hold_a_key(url: str) -> str:
    """In a rule, a URL stands for its whole origin."""
    scheme, _, host, *segments = url.partition("?")[0].split("/")
    return url if "?" not in url and all(map(PLAIN_SEGMENT.fullmatch, segments)) else f"{scheme}//{host}"


def without_keys(stored: str | None, keys: set[str]) -> str | None:
    if stored is None:
        return None
    error = json.loads(stored)
    forms = {form for key in keys for form in (key, unquote(key), quote(key))}
    for key in sorted(forms, key=len, reverse=True):
        error["detail"] = error["detail"].replace(*((key, "***") if len(key) >= 5 else (f"/{key}", "/***")))
    return json.dumps(error)

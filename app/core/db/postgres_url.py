"""Reads a PostgreSQL URL as hosting vendors print it. asyncpg knows only some of libpq's parameters."""

import os
import ssl
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import parse_qsl, urlencode, urlsplit

import certifi

from app.core.errors import SetupError

_KEEPALIVE = ("keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count", "tcp_user_timeout")
_IGNORED = (
    *("client_encoding", "gssdelegation", "load_balance_hosts", "max_protocol_version", "sslcompression", "sslsni"),
    *("connection_limit", "pool_timeout", "socket_timeout", "statement_cache_size", "supa", "uselibpqcompat"),
)
"""Hints for libpq and for other drivers' pools. None of them protects the connection or chooses the data."""
_HONOURED_VALUES = {
    "channel_binding": ("disable", "prefer", "require"),
    "gssencmode": ("disable", "prefer"),
    "min_protocol_version": ("3.0",),
    "pgbouncer": ("true", "false"),
    "requiressl": ("1", "0"),
    "ssl": ("true", "false"),
    "sslaccept": ("strict", "accept_invalid_certs"),
    "sslcertmode": ("allow",),
    **dict.fromkeys(["hostaddr", "replication", "require_auth", "requirepeer", "sslcrldir"], ()),
}
"""Any other value is refused, before a password is sent."""
_MODES_WITHOUT_TLS = (None, "disable", "allow", "prefer")


@dataclass(frozen=True, repr=False)
class PostgresUrl:
    dsns: list[str]
    """One for each host. asyncpg sends a parameter that it does not know to the server, which sets or refuses it."""
    connect_timeout: int | None
    keepalive: dict[str, int]
    names_pooler: bool
    replaces_channel_binding: bool


def parse(url: str) -> PostgresUrl:
    parts = urlsplit(url, allow_fragments=False)
    # In libpq a plus is no space, and a password may hold one.
    given = parse_qsl(parts.query.replace("+", "%2B"))
    query = {name: value for name, value in given if name not in _IGNORED}
    if "options" in query:
        query["options"] = query["options"].replace("-c+", "-c ").replace("+-", " -")
    chosen = {name: query.pop(name) for name in _HONOURED_VALUES if name in query}
    for name, value in chosen.items():
        if value not in (honoured := _HONOURED_VALUES[name]):
            fix = f"Set it to {' or '.join(honoured)}, or remove it" if honoured else "Remove it"
            raise _refusal(f"our driver cannot honour this value of `{name}`. {fix}.")
    numbers = {name: _number(name, query.pop(name)) for name in ("connect_timeout", *_KEEPALIVE) if name in query}
    _choose_tls(query, chosen)
    query.setdefault("application_name", query.pop("fallback_application_name", "deputize"))
    if (schema := query.pop("schema", "public")) != "public":
        query["search_path"] = schema

    login, at, addresses = parts.netloc.rpartition("@")
    hosts = [(address, query) for address in addresses.split(",")] if addresses else _hosts_in_query(query)
    # Every process writes, so of several hosts only the primary will do.
    default = {"target_session_attrs": "primary"} if len(hosts) > 1 else {}
    return PostgresUrl(
        [
            f"postgresql://{login.replace('@', '%40')}{at}{host}{parts.path}?{urlencode(default | q)}"
            for host, q in hosts
        ],
        connect_timeout=numbers.pop("connect_timeout", None),
        keepalive=numbers,
        names_pooler=chosen.get("pgbouncer") == "true",
        replaces_channel_binding=chosen.get("channel_binding") == "require",
    )


def _hosts_in_query(query: dict[str, str]) -> list[tuple[str, dict[str, str]]]:
    hosts, ports = query.get("host", "").split(","), query.get("port", "").split(",")
    if len(ports) not in (1, len(hosts)):
        raise _refusal("give one `port`, or one for each `host`.")
    pairs = zip(hosts, ports * len(hosts), strict=False)
    return [("", {k: v for k, v in (query | {"host": host, "port": port}).items() if v}) for host, port in pairs]


def _choose_tls(query: dict[str, str], chosen: dict[str, str]) -> None:
    """Sets `sslmode` and `sslrootcert` to the strictest that any parameter asks for."""
    mode = query.get("sslmode") or os.environ.get("PGSSLMODE")
    root = query.get("sslrootcert") or os.environ.get("PGSSLROOTCERT")
    asks_for_tls = chosen.get("ssl") == "true" or chosen.get("requiressl") == "1"
    if mode == "no-verify" or (asks_for_tls and mode in _MODES_WITHOUT_TLS):
        mode = query["sslmode"] = "require"
    # asyncpg has no channel binding. Checking the certificate and its name stops the same impostor.
    if chosen.get("channel_binding") == "require" or chosen.get("sslaccept") == "strict" or root == "system":
        if mode == "disable":
            raise _refusal("`sslmode=disable` contradicts another parameter, which needs TLS. Remove one of them.")
        mode = query["sslmode"] = "verify-full"
    lacks_root = not root and not Path("~/.postgresql/root.crt").expanduser().exists()
    if root == "system" or (mode == "verify-full" and lacks_root):
        query["sslrootcert"] = ssl.get_default_verify_paths().cafile or certifi.where()


def _number(name: str, value: str) -> int:
    if not value.isdecimal():
        raise _refusal(f"`{name}` must be a whole number.")
    return int(value)


def _refusal(reason: str) -> SetupError:
    return SetupError(f"DEPUTIZE_DATABASE_URL: {reason}")

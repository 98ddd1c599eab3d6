"""Checks, changes and shows the settings of a stored server."""

from collections.abc import Collection, Mapping
from typing import Any

from pydantic import ValidationError

from app.connections.addresses import location_of, read_url
from app.connections.schemas import check_header_name, check_header_value
from app.core.api_config import is_url
from app.core.config import ListedServer, RemoteServer
from app.core.errors import Forbidden, Invalid
from app.core.masking import hide_url_keys, is_masked, mask_url
from app.core.outbound import Outbound

MAX_BYTES = 32 * 1024
"""Of one server's settings as JSON. Every process keeps those of its active teams in memory."""

_SECRETS = [
    name for name, field in RemoteServer.model_fields.items() if not field.repr and name not in ("url", "openapi")
]
_PROVIDER_URLS = ("issuer", "authorization_endpoint", "token_endpoint", "revocation_endpoint")
# These switch off the checks that keep a user's token for one server from reaching another.
_OPERATOR_ONLY = ("authorization_endpoint", "token_endpoint", "revocation_endpoint", "accept_issuer", "resource")
_SHOWN_APART = {"url", "title", "description", "teams", "declared"}


def check(outbound: Outbound, fields: Mapping[str, Any], *, is_teams_own: bool) -> ListedServer:
    """The settings as they are stored. No error quotes a value, which may be a secret."""
    url = read_url(fields.get("url") or "") if fields.get("url") or not fields.get("openapi") else None
    if url and is_masked(url):
        raise Invalid("invalid_url", "This URL is masked with ***. Give the real one in full.")
    try:
        settings = ListedServer.model_validate({**fields, "url": url, "headers": _checked(fields.get("headers", {}))})
    except ValidationError as error:
        fault = error.errors()[0]
        problem = " ".join([*map(str, fault["loc"][:1]), fault["msg"].removeprefix("Value error, ")])
        raise Invalid("invalid_server", f"Fix the server's fields: {problem}.") from None
    if len(to_json(settings).encode()) > MAX_BYTES:
        raise Invalid("invalid_server", f"A server's fields may take {MAX_BYTES:,} bytes in all. Shorten them.")
    if is_teams_own and (name := next((each for each in _OPERATOR_ONLY if getattr(settings, each)), None)):
        raise Forbidden("admin_only", f"A team's own server cannot have `{name}`. Ask the operator to list it for you.")
    if url and settings.openapi:
        outbound.for_api(is_teams_own=is_teams_own).check_url(url)
    for address in filter(None, (url, *(getattr(settings, name) for name in _PROVIDER_URLS))):
        outbound.check_url(address)
    return settings


def _checked(headers: Mapping[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        try:
            check_header_name(name)
            check_header_value(value.strip())
        except ValueError as error:
            shown = name if name.replace("-", "").isalnum() else "…"  # A whole header may have been pasted as its name.
            raise Invalid("invalid_server", f"Fix `headers`: `{shown[:128]}` {error}.") from None
    if len({name.lower() for name in headers}) < len(headers):
        raise Invalid("invalid_server", "Fix `headers`: two names differ only in case. Keep one.")
    return {name: value.strip() for name, value in headers.items()}


def to_json(settings: ListedServer) -> str:
    return settings.model_dump_json(exclude_defaults=True)


def merge(before: ListedServer, changes: Mapping[str, Any]) -> dict[str, Any]:
    """The fields after a PATCH. The masked URL that a reply showed stands for the real one."""
    fields = before.model_dump(exclude_defaults=True) | dict(changes)
    if fields["url"] == mask_url(before.url or ""):
        fields["url"] = before.url
    if is_shown_openapi(before, changes):
        fields["openapi"] = before.openapi
    if changes.get("headers") is not None:
        given = {name: value for name, value in changes["headers"].items() if value is not None}
        fields["headers"] = {name: before.headers[name] for name in _kept_headers(before, changes)} | given
    return {name: value for name, value in fields.items() if value is not None}


def is_shown_openapi(before: ListedServer, changes: Mapping[str, Any]) -> bool:
    """Whether a PATCH only repeats what a reply showed in place of the document or its real URL."""
    shown = _shown_openapi(before)
    return shown is not None and changes.get("openapi") == shown and (is_masked(shown) or not is_url(shown))


def _shown_openapi(settings: ListedServer) -> str | None:
    openapi = settings.openapi
    return None if openapi is None else mask_url(str(openapi)) if is_url(openapi) else str(openapi)


def is_same_server(before: ListedServer, after: ListedServer) -> bool:
    """Whether the URL differs only in its spelling or its query, where a key may have been replaced."""
    one, other = before.url or "", after.url or ""
    is_same_kind = (before.openapi is None) == (after.openapi is None)
    return is_same_kind and location_of(one) == location_of(other) and one.partition(":")[0] == other.partition(":")[0]


def require_secrets_again(before: ListedServer, after: ListedServer, changes: Mapping[str, Any]) -> None:
    """Whoever may change a server may not read its secrets, so they cannot send them elsewhere either."""
    has_moved = not is_same_server(before, after)
    if not has_moved and _provider_urls(before) == _provider_urls(after):
        return
    kept = [name for name in _SECRETS if name != "headers" and getattr(before, name) and name not in changes]
    kept += [f"headers.{name}" for name in _kept_headers(before, changes) if has_moved and name in after.headers]
    if kept:
        raise Invalid(
            "secrets_required",
            f"Stored secrets are never sent to a new address. Give these again, or null for each: {', '.join(kept)}.",
            secrets=kept,
        )


def _provider_urls(settings: ListedServer) -> list[str | None]:
    declared = settings.declared.provider_urls if settings.declared and not settings.issuer else ()
    return [*(getattr(settings, name) for name in _PROVIDER_URLS), *declared]


def _kept_headers(before: ListedServer, changes: Mapping[str, Any]) -> Collection[str]:
    named = {name.lower() for name in changes.get("headers") or ()}
    return [name for name in before.headers if name.lower() not in named]


def without_secrets(settings: ListedServer) -> dict[str, Any]:
    fields = settings.model_dump(mode="json", exclude_defaults=True, exclude={*_SECRETS, *_SHOWN_APART})
    if "resource" in fields:  # It is often the server's URL.
        fields["resource"] = hide_url_keys(fields["resource"], settings.url or "")
    return fields | ({"openapi": _shown_openapi(settings)} if settings.openapi else {})


def secret_names(settings: ListedServer) -> list[str]:
    whole = [name for name in _SECRETS if name != "headers" and getattr(settings, name)]
    return [*whole, *(f"headers.{name}" for name in settings.headers)]

"""Makes a connection, or renews the one that has the name."""

from urllib.parse import urlsplit

from app.cli.api import Api, ApiError, path
from app.cli.output import Json, command


def find(api: Api, name: str) -> Json | None:
    """By name or id. An admin who acts for nobody sees everyone's, so a name is not enough."""
    if api.user is None and api.get("/v1/me")["user"] is None:
        raise ApiError("user_required", "Connections belong to a user. Name one in DEPUTIZE_USER.")
    return next((each for each in api.pages("/v1/connections") if name in (each["name"], each["id"])), None)


def require(api: Api, name: str) -> Json:
    connection = find(api, name)
    if connection is None:
        raise ApiError("unknown_connection", f"There is no connection `{name}`. `{command('connections')}` lists them.")
    return connection


def begin(api: Api, name: str, target: str | None, auth: Json | None, variables: Json | None) -> Json:
    """The connection has an `authorize_url` if it waits for consent."""
    existing, credentials = find(api, name), {"auth": auth, "variables": variables}
    if existing is None:
        made: Json = api.post("/v1/connections", {"name": name, **_place(api, target or name), **credentials})
        return made
    if target and not _is_at(existing, target):
        raise ApiError(
            "name_taken",
            f"`{name}` is a connection to {existing['url'] or existing['server']}. Renew it with "
            f"`{command('connect', name)}`, end it with `{command('disconnect', name)}`, or choose another name.",
        )
    return _renew(api, existing, credentials)


def _renew(api: Api, connection: Json, credentials: Json) -> Json:
    its_path, renewed = path("connections", connection["id"]), connection
    if any(credentials.values()):
        renewed = api.request("PATCH", its_path, credentials)
    elif connection["auth_type"] == "oauth" or (
        connection["auth_type"] == "none" and connection["status"] == "needs_authorization"
    ):
        renewed = api.post(f"{its_path}/authorize")
    elif connection["auth_type"] == "client_credentials":
        renewed = api.post(f"{its_path}/refresh")
    elif connection["breaker"]["state"] != "closed":
        renewed = api.post(f"{its_path}/reset")
    return renewed


def _place(api: Api, target: str) -> Json:
    if any(sign in target for sign in ":/"):
        return {"url": target}
    listed = [server["name"] for server in api.pages("/v1/servers")]
    if target not in listed:
        choice = f", or one of the listed servers: {', '.join(listed)}" if listed else ""
        raise ApiError(
            "unknown_server",
            f"`{target}` is neither a URL nor a listed server. After the name, give a URL such as "
            f"https://example.com/mcp{choice}.",
        )
    return {"server": target}


def _is_at(connection: Json, target: str) -> bool:
    """The service hides the values of a query, so a URL with one never counts as the same."""
    return target == connection["server"] or same_url(connection["url"] or "", target)


def same_url(one: str, other: str) -> bool:
    try:
        first, second = urlsplit(one.strip()), urlsplit(other.strip())
    except ValueError:
        return False
    return len({(url.scheme, url.netloc.lower(), url.path.rstrip("/"), url.query) for url in (first, second)}) == 1

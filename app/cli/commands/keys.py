"""`keys create`, `keys list` and `keys revoke`."""

from datetime import UTC, datetime
from typing import Annotated, Literal

import typer

from app.cli.api import Api, path
from app.cli.output import AsJson, local_time, one_line, show, show_json, show_stderr, show_table
from app.core.errors import SetupError
from app.core.jsontext import Json

group = typer.Typer(help="Make, list and revoke API keys.", no_args_is_help=True)

User = Annotated[str | None, typer.Option(help="Act for this user. Default: DEPUTIZE_USER.")]


@group.command()
def create(
    name: Annotated[str, typer.Argument(help="What the key is for.")] = "key",
    user: User = None,
    scope: Annotated[
        list[str] | None,
        typer.Option(help="tools, runs, runs:read, connections, usage, approvals. Default: all but approvals."),
    ] = None,
    service: Annotated[
        Literal["admin", "auditor", "act-as-only"] | None, typer.Option(help="Make a service key, and not a user's.")
    ] = None,
    team: Annotated[str | None, typer.Option(help="Confine the service key to this team.")] = None,
    expires_in: Annotated[int | None, typer.Option(metavar="SECONDS", help="Default: never.")] = None,
    as_json: AsJson = False,
) -> None:
    """Make a key. It is printed once, alone on stdout."""

    if service and (scope or user is not None):
        raise SetupError("--user and --scope are for a user's key. Leave them out, or leave out --service.")
    if team is not None and not service:
        raise SetupError("--team is for a service key. Add --service admin.")
    api = Api.find()
    api.user = None if service else _validate_user(user) or api.user
    if not (service or api.user):
        raise SetupError("Say whose key it is with --user, or ask for a service key with --service.")
    kind: Json = {"act_as_only": True} if service == "act-as-only" else {"role": service}
    if team is not None:
        kind = kind | {"team": team} | ({"role": "team_admin"} if service == "admin" else {})
    scopes = ",".join(scope).replace(",", " ").split() if scope else None
    created = api.post("/v1/keys", {"name": name, "scopes": scopes, "expires_in": expires_in, **kind})
    if as_json:
        show_json(created)
        return
    owner = f"for {created['user']}" if created["user"] else "a service key"
    show_stderr(one_line(f"Made {created['id']}, {owner} ({_permissions(created)}). It is shown only this once."))
    for warning in created["warnings"]:
        show_stderr(one_line(warning["detail"]))
    show(created["key"])


@group.command("list")
def list_keys(user: User = None, as_json: AsJson = False) -> None:
    """List the user's keys, or everyone's if no user is named."""
    listed = list(_api_for(user).pages("/v1/keys"))
    if as_json:
        show_json({"data": listed})
    elif listed:
        rows = (
            (key["id"], key["name"], key["user"], key["hint"] or None, _state(key), _permissions(key)) for key in listed
        )
        show_table(("id", "name", "user", "hint", "state", "may"), rows, truncate=False)
    else:
        show_stderr("No keys yet.")


@group.command()
def revoke(
    id: Annotated[str, typer.Argument(help="The key's id.")],
    keep_work: Annotated[bool, typer.Option("--keep-work", help="Let its unfinished runs and calls go on.")] = False,
    user: User = None,
    as_json: AsJson = False,
) -> None:
    """End a key, the tokens and sign-ins that it made, and their unfinished runs and calls."""

    _api_for(user).request("DELETE", path("keys", id), params={"keep_work": keep_work})
    show_json({"id": id, "revoked": True}) if as_json else show(f"Revoked {id}.")


def _api_for(user: str | None) -> Api:

    api = Api.find()
    api.user = _validate_user(user) or (None if api.user_is_implied else api.user)
    return api


def _validate_user(user: str | None) -> str | None:
    if user is not None and not (user.strip() and user.isprintable()):
        raise SetupError("--user is empty, or holds a control character. Give your id for the user.")
    return user and user.strip()


def _permissions(key: Json) -> str:
    if key["kind"] == "user":
        return ", ".join(key["scopes"])
    return f"{key['role'] or 'act as users'}" + (f" of {key['team']}" if key["team"] else "")


def _state(key: Json) -> str:
    if key["revoked_at"]:
        return "revoked"
    if key["expires_at"] and datetime.fromisoformat(key["expires_at"]) < datetime.now(UTC):
        return "expired"
    return f"until {local_time(key['expires_at'])}" if key["expires_at"] else "active"

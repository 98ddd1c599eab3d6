from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from app.cli.output import AsJson, Json, local_time, one_line, show, show_json, show_table, tell
from app.core.errors import SetupError

if TYPE_CHECKING:
    from app.cli.api import Api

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
    expires_in: Annotated[int | None, typer.Option(metavar="SECONDS", help="Default: never.")] = None,
    as_json: AsJson = False,
) -> None:
    """Make a key. It is printed once, alone on stdout."""
    from app.cli.api import Api

    if service and (scope or user is not None):
        raise SetupError("--user and --scope are for a user's key. Leave them out, or leave out --service.")
    api = Api.find()
    api.user = None if service else _named(user) or api.user
    if not (service or api.user):
        raise SetupError("Say whose key it is with --user, or ask for a service key with --service.")
    kind = {"act_as_only": True} if service == "act-as-only" else {"role": service}
    scopes = ",".join(scope).replace(",", " ").split() if scope else None
    made = api.post("/v1/keys", {"name": name, "scopes": scopes, "expires_in": expires_in, **kind})
    if as_json:
        show_json(made)
        return
    whose = f"for {made['user']}" if made["user"] else "a service key"
    tell(one_line(f"Made {made['id']}, {whose} ({_powers(made)}). It is shown only this once."))
    show(made["key"])


@group.command("list")
def list_keys(user: User = None, as_json: AsJson = False) -> None:
    """List the user's keys, or everyone's if no user is named."""
    listed = list(_managing(user).pages("/v1/keys"))
    if as_json:
        show_json({"data": listed})
    elif listed:
        rows = ((key["id"], key["name"], key["user"], key["hint"] or None, _state(key), _powers(key)) for key in listed)
        show_table(("id", "name", "user", "hint", "state", "may"), rows, cut=False)
    else:
        tell("No keys yet.")


@group.command()
def revoke(
    id: Annotated[str, typer.Argument(help="The key's id.")], user: User = None, as_json: AsJson = False
) -> None:
    """End a key, and the tokens and sign-ins that it made."""
    from app.cli.api import path

    _managing(user).delete(path("keys", id))
    show_json({"id": id, "revoked": True}) if as_json else show(f"Revoked {id}.")


def _managing(user: str | None) -> "Api":
    from app.cli.api import Api

    api = Api.find()
    api.user = _named(user) or (None if api.user_is_implied else api.user)
    return api


def _named(user: str | None) -> str | None:
    if user is not None and not (user.strip() and user.isprintable()):
        raise SetupError("--user is empty, or holds a control character. Give your id for the user.")
    return user and user.strip()


def _powers(key: Json) -> str:
    return ", ".join(key["scopes"]) if key["kind"] == "user" else key["role"] or "act as users"


def _state(key: Json) -> str:
    if key["revoked_at"]:
        return "revoked"
    if key["expires_at"] and datetime.fromisoformat(key["expires_at"]) < datetime.now(UTC):
        return "expired"
    return f"until {local_time(key['expires_at'])}" if key["expires_at"] else "active"

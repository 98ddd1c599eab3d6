from typing import Annotated, Literal

import typer

from app.cli.output import AsJson, Json, local_time, one_line, show, show_json, tell
from app.core.errors import SetupError


def invite(
    email: Annotated[str, typer.Argument(help="Whom to invite. If they have an account, this resets its sign-in.")],
    role: Annotated[
        Literal["admin", "member", "approver", "auditor"] | None,
        typer.Option(help="Default: member, or the role that they have."),
    ] = None,
    team: Annotated[str | None, typer.Option(help="The team to put them in.")] = None,
    user: Annotated[str | None, typer.Option(help="Sign them in as this user of your application.")] = None,
    direct: Annotated[
        bool, typer.Option("--direct", help="Write to the database with the service's settings. Needs no key.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Invite someone to the console. The link is printed once, alone on stdout."""
    fields = {"email": email, "role": role, "team": team, "user": user}
    made = _in_the_database(fields) if direct else _through_the_api(fields)
    if as_json:
        show_json(made)
        return
    what = "resets the sign-in of" if made["resets"] else "makes an account for"
    rights = f", as {made['role']}" if made["role"] else ""
    tell(one_line(f"This link {what} {made['email']}{rights}. It works once, until {local_time(made['expires_at'])}."))
    show(made["url"])


def _through_the_api(fields: Json) -> Json:
    from app.cli.api import Api

    api = Api.find()
    api.user = None
    made: Json = api.post("/v1/invitations", fields)
    return made


def _in_the_database(fields: Json) -> Json:
    import asyncio

    from pydantic import ValidationError

    from app.accounts import backup, invitations
    from app.accounts.schemas import InvitationCreate
    from app.core.db.models import SYSTEM
    from app.core.errors import DeputizeError
    from app.core.runtime import open_storage
    from app.core.settings import Settings

    settings = Settings.load()
    if not settings.on_postgres:
        backup.database_file(settings)  # Opening a mistyped folder would make a new database there.

    async def create() -> Json:
        async with open_storage(settings) as rt:
            return (await invitations.create(rt, InvitationCreate(**fields), SYSTEM)).model_dump(mode="json")

    try:
        return asyncio.run(create())
    except ValidationError as error:
        raise SetupError(f"That {error.errors()[0]['loc'][0]} is not valid. Check its spelling and length.") from None
    except DeputizeError as error:
        raise SetupError(error.detail) from None

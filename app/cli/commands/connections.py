from typing import Annotated

import typer

from app.cli import masking
from app.cli.output import AsJson, Exit, Json, command, one_line, show, show_json, show_table, tell
from app.cli.values import read_secret, read_secrets
from app.core.errors import SetupError


def connect(
    name: Annotated[str, typer.Argument(help="Your name for the connection.")],
    url: Annotated[
        str | None, typer.Argument(help="The server's URL, or its name in the operator's list. Default: NAME.")
    ] = None,
    bearer: Annotated[str | None, typer.Option(metavar="SECRET", help="A bearer token.")] = None,
    header: Annotated[list[str] | None, typer.Option(metavar="NAME:SECRET", help="A header. Repeatable.")] = None,
    client_id: Annotated[str | None, typer.Option(metavar="ID", help="A pre-registered OAuth client.")] = None,
    client_secret: Annotated[str | None, typer.Option(metavar="SECRET", help="That client's secret.")] = None,
    private_key: Annotated[str | None, typer.Option(metavar="SECRET", help="That client's key, in PEM.")] = None,
    client_credentials: Annotated[
        bool, typer.Option("--client-credentials", help="Sign in as the client, with no consent page.")
    ] = False,
    scope: Annotated[list[str] | None, typer.Option(help="An OAuth scope to ask for. Repeatable.")] = None,
    variable: Annotated[
        list[str] | None, typer.Option(metavar="NAME=SECRET", help="For a listed stdio server. Repeatable.")
    ] = None,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the consent link.")] = False,
    no_wait: Annotated[bool, typer.Option("--no-wait", help="Print the consent link, and exit 3.")] = False,
    as_json: AsJson = False,
) -> None:
    """Connect an MCP server, or reconnect it.

    To keep a SECRET out of the command line, write env:VARIABLE, @FILE, or - for a hidden prompt or stdin.
    """
    from app.cli import connecting, consent
    from app.cli.api import Api

    if "://" in name:
        raise SetupError(f"Give a name first, and then the URL: {command('connect', 'NAME', 'URL')}")
    client = {
        "client_id": client_id and read_secret(client_id, "--client-id"),
        "client_secret": None if client_secret is None else read_secret(client_secret, "--client-secret"),
        "private_key": None if private_key is None else read_secret(private_key, "--private-key"),
        "scopes": scope and " ".join(scope).split(),
    }
    token = None if bearer is None else read_secret(bearer, "--bearer")
    auth = _auth(token, read_secrets(header, ":", "--header"), client, client_credentials)
    variables = read_secrets(variable, "=", "--variable") or None

    api = Api.find()
    connection, problem = connecting.begin(api, name.strip(), url and url.strip(), auth, variables), None
    if connection["authorize_url"] and no_wait:
        link = consent.link_for(api, connection) or connection["authorize_url"]
        show_json(connection | {"link": link}) if as_json else show(link)
        raise typer.Exit(Exit.WAITING)
    if connection["authorize_url"]:
        try:
            connection, problem = consent.obtain(api, connection, browser=not no_browser)
        except KeyboardInterrupt:
            tell(f"\nStopped waiting. `{command('connections')}` shows whether consent was given.")
            raise typer.Exit(Exit.INTERRUPTED) from None
    _report(connection, problem, as_json)


def _auth(token: str | None, headers: dict[str, str], client: Json, as_client: bool) -> Json | None:
    client = {name: value for name, value in client.items() if value}
    if client or as_client:
        if token or headers:
            raise SetupError("--bearer and --header do not go with the OAuth options. Give one kind.")
        return {"type": "client_credentials" if as_client else "oauth", **client}
    if headers:
        authorization = {"Authorization": f"Bearer {token.removeprefix('Bearer ')}"} if token else {}
        return {"type": "headers", "headers": headers | authorization}
    return {"type": "bearer", "token": token} if token else None


def _report(connection: Json, problem: Json | None, as_json: bool) -> None:
    name, status = connection["name"], connection["status"]
    if as_json:
        show_json(connection)
    if problem is None and status != "connected":
        problem = connection["last_error"] or {"code": status, "detail": f"It is {status.replace('_', ' ')}."}
    if problem:
        kept = "keeps its earlier consent" if status == "connected" else "is not connected"
        tell(one_line(f"{name} {kept}. {problem['detail']} ({problem['code']})"), "bad")
        key = {"bearer": ["--bearer", "-"], "headers": ["--header", "NAME:-"]}.get(connection["auth_type"], [])
        tell(f"To try again: {command('connect', name, *key)}")
        raise typer.Exit(Exit.FAILED)
    if not as_json:
        show(f"Connected {name}.", "good")
        for warning in connection["warnings"]:
            tell(one_line(warning["detail"]), "warn")
        tell(f"To see what it offers: {command('tools', name)}", "dim")


def connections(as_json: AsJson = False) -> None:
    """List connections."""
    from app.cli.api import Api

    api = Api.find()
    listed = sorted(api.pages("/v1/connections"), key=lambda each: each["name"])
    if as_json:
        show_json({"data": listed})
        return
    if not listed:
        tell(f"No connections yet. Make one with: {command('connect', 'NAME', 'URL')}")
        return
    rows = (
        (c["name"], c["status"], c["auth_type"], c["user"], masking.url(c["url"]) if c["url"] else c["server"])
        for c in listed
    )
    show_table(("name", "status", "auth", "user", "server"), rows)
    for each in listed:
        failing = each["breaker"]["state"] != "closed" and each["breaker"]["last_failure"]
        for problem in filter(None, (each["last_error"], failing)):
            tell(one_line(f"{each['name']}: {problem['detail']}"), "warn")


def disconnect(
    name: Annotated[str, typer.Argument(help="A connection's name or id.")], as_json: AsJson = False
) -> None:
    """End a connection, and revoke its grant."""
    from app.cli import connecting
    from app.cli.api import Api, path

    api = Api.find()
    connection = connecting.require(api, name.strip())
    api.delete(path("connections", connection["id"]))
    if as_json:
        show_json({"id": connection["id"], "name": connection["name"], "deleted": True})
    else:
        show(f"Disconnected {connection['name']}.")

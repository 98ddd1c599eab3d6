"""`connect`, `connections`, `disconnect` and `discover`."""

import os
from itertools import groupby
from pathlib import Path
from typing import Annotated

import typer

from app.cli import connecting, masking
from app.cli.api import Api, ApiError, path
from app.cli.inputs import read_secret, read_secrets
from app.cli.output import AsJson, Exit, one_line, pluralize, shell_command, show, show_json, show_stderr, show_table
from app.core.errors import SetupError
from app.core.jsontext import Json

_CREDENTIAL_OPTIONS = {"bearer": ["--bearer", "-"], "basic": ["--basic", "USER:-"], "headers": ["--header", "NAME:-"]}


def connect(
    name: Annotated[str, typer.Argument(help="Your name for the connection. `team-NAME` is your team's.")],
    url: Annotated[
        str | None, typer.Argument(help="The server's URL, or its name in the operator's list. Default: NAME.")
    ] = None,
    bearer: Annotated[str | None, typer.Option(metavar="SECRET", help="A bearer token or an API key.")] = None,
    basic: Annotated[
        str | None, typer.Option(metavar="USER:SECRET", help="A user name and any password, or both as one SECRET.")
    ] = None,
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
    """Connect an MCP server or a listed REST API, or reconnect it.

    To keep a SECRET out of the command line, write env:VARIABLE, @FILE, or - for a hidden prompt or stdin.
    """

    if "://" in name:
        raise SetupError(f"Give a name first, and then the URL: {shell_command('connect', 'NAME', 'URL')}")
    client = {
        "client_id": client_id and read_secret(client_id, "--client-id"),
        "client_secret": None if client_secret is None else read_secret(client_secret, "--client-secret"),
        "private_key": None if private_key is None else read_secret(private_key, "--private-key"),
        "scopes": scope and " ".join(scope).split(),
    }
    token = None if bearer is None else read_secret(bearer, "--bearer")
    auth = _auth_body(token, read_secrets(header, ":", "--header"), client, client_credentials)
    if basic is not None:
        if auth:
            raise SetupError("--basic does not go with other credentials. Give one kind.")
        auth = _basic_auth(basic)
    variables = read_secrets(variable, "=", "--variable") or None

    api = Api.find()
    try:
        connection, problem = connecting.create_or_renew(api, name.strip(), url and url.strip(), auth, variables), None
    except ApiError as error:
        if option := _CREDENTIAL_OPTIONS.get(error.extra.get("auth_type", "")):
            command = shell_command("connect", name, *filter(None, [url]), *option)
            raise ApiError(error.code, f"This server takes credentials. To give them: {command}") from None
        raise
    if connection["authorize_url"] and no_wait:
        link = connecting.login_link(api, connection) or connection["authorize_url"]
        show_json(connection | {"link": link}) if as_json else show(link)
        raise typer.Exit(Exit.WAITING)
    if connection["authorize_url"]:
        try:
            connection, problem = connecting.wait_for_consent(api, connection, browser=not no_browser)
        except KeyboardInterrupt:
            show_stderr(f"\nStopped waiting. `{shell_command('connections')}` shows whether consent was given.")
            raise typer.Exit(Exit.INTERRUPTED) from None
    _show_connect_result(connection, problem, as_json)


def _basic_auth(given: str) -> Json:
    """Many APIs take a key as the user's name, with no password. So the whole pair may be a secret too."""
    if given == "-" or given.startswith(("env:", "@")):
        username, _, password = read_secret(given, "--basic").partition(":")
    else:
        username, colon, password = given.partition(":")
        if not (username and colon):
            raise SetupError("--basic takes USER:SECRET, such as ada:env:MY_PASSWORD, or KEY: with no password.")
        password = password and read_secret(password, "--basic")
    return {"type": "basic", "username": username.strip(), "password": password}


def _auth_body(token: str | None, headers: dict[str, str], client: Json, as_client: bool) -> Json | None:
    client = {name: value for name, value in client.items() if value}
    if client or as_client:
        if token or headers:
            raise SetupError("--bearer and --header do not go with the OAuth options. Give one kind.")
        return {"type": "client_credentials" if as_client else "oauth", **client}
    if headers:
        authorization = {"Authorization": f"Bearer {token.removeprefix('Bearer ')}"} if token else {}
        return {"type": "headers", "headers": headers | authorization}
    return {"type": "bearer", "token": token} if token else None


def _show_connect_result(connection: Json, problem: Json | None, as_json: bool) -> None:
    name, status = connection["name"], connection["status"]
    if as_json:
        show_json(connection)
    if problem is None and status != "connected":
        problem = connection["last_error"] or {"code": status, "detail": f"It is {status.replace('_', ' ')}."}
    if problem:
        kept = "keeps its earlier consent" if status == "connected" else "is not connected"
        show_stderr(one_line(f"{name} {kept}. {problem['detail']} ({problem['code']})"), "bad")
        key = _CREDENTIAL_OPTIONS.get(connection["auth_type"], [])
        show_stderr(f"To try again: {shell_command('connect', name, *key)}")
        raise typer.Exit(Exit.FAILED)
    if not as_json:
        show(f"Connected {name}.", "good")
        for warning in connection["warnings"]:
            show_stderr(one_line(warning["detail"]), "warn")
        show_stderr(f"To see what it offers: {shell_command('tools', name)}", "dim")


def connections(as_json: AsJson = False) -> None:
    """List connections."""

    api = Api.find()
    listed = sorted(api.pages("/v1/connections"), key=lambda each: each["name"])
    if as_json:
        show_json({"data": listed})
        return
    if not listed:
        show_stderr(f"No connections yet. Make one with: {shell_command('connect', 'NAME', 'URL')}")
        return
    rows = (
        (c["name"], c["status"], c["auth_type"], c["user"], masking.url(c["url"]) if c["url"] else c["server"])
        for c in listed
    )
    show_table(("name", "status", "auth", "user", "server"), rows)
    for each in listed:
        failing = each["breaker"]["state"] != "closed" and each["breaker"]["last_failure"]
        for problem in filter(None, (each["last_error"], failing)):
            show_stderr(one_line(f"{each['name']}: {problem['detail']}"), "warn")


def disconnect(
    name: Annotated[str, typer.Argument(help="A connection's name or id.")], as_json: AsJson = False
) -> None:
    """End a connection, and revoke its grant."""

    api = Api.find()
    connection = connecting.require(api, name.strip())
    api.request("DELETE", path("connections", connection["id"]))
    if as_json:
        show_json({"id": connection["id"], "name": connection["name"], "deleted": True})
    else:
        show(f"Disconnected {connection['name']}.")


def discover(
    files: Annotated[
        list[Path] | None, typer.Argument(help="Read these, and not the usual places.", readable=False)
    ] = None,
    do_import: Annotated[bool, typer.Option("--import", help="Make a connection of each remote server.")] = False,
    only: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Just this server. Repeatable.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the MCP servers of Claude Code, Claude Desktop, Cursor and VS Code, without their secrets."""
    from app.cli.discovery import ConfigFile, UnreadableConfig, find_config_files, import_servers, read_servers

    named = [ConfigFile("File", path) for path in files or ()]
    servers, errors = [], []
    for config_file in named or find_config_files(Path.home(), Path.cwd(), os.environ):
        try:
            servers += [server for server in read_servers(config_file) if not only or server.name in only]
        except UnreadableConfig as error:
            errors.append({"file": str(config_file.path), "detail": str(error)})
            show_stderr(one_line(f"{config_file.path}: {error}"), "bad")
    if unknown := set(only or ()) - {server.name for server in servers}:
        raise SetupError(one_line(f"--only: no server is named {', '.join(sorted(unknown))}. Leave it out to see all."))

    found = [server.describe() for server in servers]
    if do_import and servers:
        found = [each | outcome for each, outcome in zip(found, import_servers(Api.find(), servers), strict=True)]
    if as_json:
        show_json({"data": found, "errors": errors})
    elif found:
        _show_servers(found)
        if not do_import and (ready := sum(each["importable"] for each in found)):
            show_stderr(f"Add --import to connect {pluralize(ready, 'remote server')}.")
    elif not errors:
        where = 'under "mcpServers" or "servers"' if named else "in the usual places. You can name a file to read"
        show_stderr(f"No MCP servers were found {where}.")
    if errors or any(each.get("outcome") == "failed" for each in found):
        raise typer.Exit(Exit.FAILED)


def _show_servers(found: list[Json]) -> None:
    for (application, file, project), group in groupby(found, lambda s: (s["application"], s["file"], s["project"])):
        show(one_line(f"{application}: {file}{f', for {project}' if project else ''}"), "bold")
        for server in group:
            show(f"  {one_line(server['name'])}  {one_line(server['url'] or server['command'] or '')}")
            for kind in ("headers", "env"):
                if server[kind]:
                    show(f"    {kind}: {', '.join(f'{name}=***' for name in server[kind])}", "dim")
            if server["left_out"]:
                show(f"    Left out, since a connection cannot take them: {', '.join(server['left_out'])}")
            _show_outcome(server)
        show()


def _show_outcome(server: Json) -> None:
    outcome, name = server.get("outcome"), server.get("connection")
    if name:
        next_step = "" if server["status"] == "connected" else f" To finish: {shell_command('connect', name)}"
        show(f"    {'Imported' if outcome == 'imported' else 'Already there'} as {name}.{next_step}", "good")
    elif server["reason"]:
        verdict = outcome.capitalize() if outcome else "Cannot be imported"
        show(f"    {verdict}. {one_line(server['reason'])}", "bad" if outcome == "failed" else "dim")

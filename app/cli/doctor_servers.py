"""`deputize doctor` for one server: an MCP server, or a REST API's OpenAPI document."""

import re
from pathlib import Path

from pydantic import ValidationError

from app.cli.output import one_line, show
from app.connections import diagnosis
from app.connections.listed_servers import ServerEntry, ServerList
from app.core.config import ListedServer
from app.core.deps import BaseServices, open_base_services
from app.core.errors import SetupError
from app.core.jsontext import Json
from app.core.settings import Settings

_DOCUMENT_NAME = re.compile(r"(?i)[^?]*\.(json|ya?ml)(\?.*)?")
_MAX_NAME_WIDTH = 60


async def inspect_server(target: str, operations: list[str] | None, base_url: str | None) -> Json:
    async with open_base_services(Settings.load()) as services:
        servers, given = ServerList.of_file(services.config), {"operations": operations or None, "url": base_url}
        if entry := servers.named(target):
            if entry.settings.openapi is None:
                return (await diagnosis.inspect(services, servers, server=target)).model_dump(mode="json")
            changes = {name: value for name, value in given.items() if value}
            return await _inspect_api(services, target, entry.settings.model_dump(exclude_unset=True) | changes)
        if "://" not in target and _is_file(target):
            return await _inspect_api(services, "", given | {"openapi": Path(target)})
        if operations or base_url or _DOCUMENT_NAME.fullmatch(target):
            return await _inspect_api(services, "", given | {"openapi": target})
        report = await diagnosis.inspect(services, servers, target)
        if report.steps[-1].code in ("not_an_mcp_server", "handshake_refused", "server_redirects"):
            as_api = await _inspect_api(services, "", {"openapi": target})
            if as_api["api"]:
                return as_api
        return report.model_dump(mode="json")


def _is_file(target: str) -> bool:
    """A missing file counts if its name is a document's, so that the error is about the file."""
    return bool(_DOCUMENT_NAME.fullmatch(target)) or Path(target).exists()


async def _inspect_api(services: BaseServices, name: str, fields: Json) -> Json:
    try:
        entry = ServerEntry(name, ListedServer.model_validate(fields), revision=name)
    except ValidationError as error:
        raise SetupError(f"Correct --url or --operation: {error.errors()[0]['msg']}.") from None
    report, preview = await diagnosis.inspect_api(services, entry)
    return report.model_dump(mode="json") | {"api": preview and preview.model_dump(mode="json")}


def show_operations(api: Json) -> None:
    width = min(
        max((len(each["name"]) for each in (*api["operations"], *api["set_aside"])), default=0), _MAX_NAME_WIDTH
    )
    for each in api["operations"]:
        show(f"{'read' if each['read_only'] else 'write':<11}", "dim", end="")
        show(f"{one_line(each['name']):<{width}}  {each['method']} {one_line(each['path'])}")
    for each in api["set_aside"]:
        show("set aside  ", "warn", end="")
        show(f"{one_line(each['name']):<{width}}  {one_line(each['reason'])}")
    if api["tags"]:
        show(one_line("Tags: " + ", ".join(f"{tag} ({count})" for tag, count in sorted(api["tags"].items())), 10_000))
    if api["url"]:
        show(one_line(f"Calls go to {api['url']}."))
    show("")

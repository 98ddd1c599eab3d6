"""A server that the user has connected, reached through the running service."""

from app.cli import connecting
from app.cli.api import Api, path
from app.cli.attending import Attendant
from app.cli.output import Json, one_line, tell
from app.core.errors import SetupError
from app.wrappers.definitions import ToolDefinition


class Connected:
    def __init__(self, api: Api, name: str) -> None:
        connection = connecting.require(api, name)
        self._api, self._id = api, connection["id"]
        self.name: str = connection["name"]

    def tools(self) -> list[ToolDefinition]:
        listing = self._api.get(path("connections", self._id, "tools"), refresh=True)
        for unusable in listing["set_aside"]:
            tell(one_line(f"{unusable['name']} cannot be used: {unusable['reason']}"), "warn")
        return [ToolDefinition.of(each) for each in listing["data"]]

    def call(self, tool: ToolDefinition, arguments: Json) -> Json:
        """A call that nobody lets through is cancelled, since its result would reach no probe."""
        made = self._api.post("/v1/calls", {"tool": f"{self.name}.{tool.name}", "arguments": arguments})
        attendant = Attendant(self._api, path("calls", made["id"]))
        try:
            while not made["finished_at"] and attendant.attend(made["waiting_on"]):
                made = attendant.read(wait=30)
        finally:
            if not made["finished_at"]:
                made = self._api.post(path("calls", made["id"], "cancel"))
        if made["status"] == "cancelled":
            raise SetupError("The call needed a person, and was cancelled. Probe at a terminal, or allow the tool.")
        if made["result"] is None:
            raise SetupError(one_line(f"{made['error']['detail']} ({made['error']['code']})"))
        result: Json = made["result"]
        return result

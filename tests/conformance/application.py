"""Acts as an application and its user, through the service's public API alone."""

from urllib.parse import parse_qsl, urlsplit

from tests.support.client import http_client

_RETURN_URL = "http://127.0.0.1/connected"  # Read from the redirect, and never visited.
_MAX_WAITS = 10
_SAMPLES = {"string": "text", "number": 2, "integer": 2, "boolean": True, "array": [], "object": {}}


class ServiceRefused(Exception):
    """The service would not go on, which some scenarios require."""

    def __init__(self, code, detail):
        super().__init__(f"{code}: {detail}")


class HostApplication:
    def __init__(self, user, scenario, url, context):
        self.user, self.scenario, self.url, self.context = user, scenario, url, context

    async def run(self):
        await self.user.allow("*")
        body = {"name": "suite", "url": self.url, "return_url": _RETURN_URL, "auth": self._auth()}
        connection = await self._request("POST", "/v1/connections", body)
        self.path = f"/v1/connections/{connection['id']}"
        try:
            await self._use(connection)
        finally:
            await self.user.delete(self.path)  # The suite's servers do not stop while a stream is open.

    async def _use(self, connection):
        if connection["authorize_url"]:
            await self._consent(connection)
        tools = await self._tools()
        calls = self.context.get("toolCalls") or [{"name": tool["name"], "arguments": _sample(tool)} for tool in tools]
        # All are begun before any is answered, so that one's wait overlaps the others.
        begun = [await self._begin(**call) for call in calls]
        for call in begun:
            await self._finish(call)
        if self.scenario == "http-standard-headers":
            await self._read_resource_and_prompt()

    def _auth(self):
        if "client_id" not in self.context:
            return None
        fields = ("client_id", "client_secret", "issuer", "signing_algorithm")
        return {
            "type": "client_credentials" if "client-credentials" in self.scenario else "oauth",
            "private_key": self.context.get("private_key_pem"),
            **{field: self.context.get(field) for field in fields},
        }

    async def _tools(self):
        for _ in range(_MAX_WAITS):
            try:
                return (await self._request("GET", f"{self.path}/tools"))["data"]
            except ServiceRefused:
                connection = await self.user.get(self.path)
                if connection["status"] != "needs_authorization" and not connection["wanted_scopes"]:
                    raise
                await self._authorize_again()
        raise AssertionError("The service asked for consent without end.")

    async def _begin(self, name, arguments):
        # One scenario passes null for a boolean, which the service refuses. Its check is for "null or omitted".
        given = {field: value for field, value in arguments.items() if value is not None}
        return await self._request("POST", "/v1/calls", {"tool": f"suite.{name}", "arguments": given})

    async def _finish(self, call):
        for _ in range(_MAX_WAITS):
            call = await self.user.settled(call)
            if call["status"] == "succeeded":
                return call["result"]
            if call["status"] == "awaiting_authorization":
                await self._authorize_again()
            elif call["status"] == "awaiting_input":
                content = _sample({"input_schema": call["waiting_on"][0]["schema"]})
                await self._request("POST", f"/v1/calls/{call['id']}/input", {"action": "accept", "content": content})
            else:
                raise ServiceRefused(**call["error"] or {"code": call["status"], "detail": call["result"]})
        raise AssertionError("The call waited without end.")

    async def _read_resource_and_prompt(self):
        resources = (await self._finish(await self._request("GET", f"{self.path}/resources")))["resources"]
        await self._finish(await self._request("POST", f"{self.path}/resources/read", {"uri": resources[0]["uri"]}))
        prompts = (await self._finish(await self._request("GET", f"{self.path}/prompts")))["prompts"]
        await self._finish(await self._request("POST", f"{self.path}/prompts/get", {"name": prompts[0]["name"]}))

    async def _authorize_again(self):
        await self._consent(await self._request("POST", f"{self.path}/authorize", {"return_url": _RETURN_URL}))

    async def _consent(self, connection):
        """The suite's providers consent at once, by redirecting to our callback."""
        async with http_client() as browser:
            callback = (await browser.get(connection["authorize_url"])).headers["location"]
            returned = await browser.get(callback)
        assert returned.is_redirect, returned.text
        outcome = dict(parse_qsl(urlsplit(returned.headers["location"]).query))
        if "error" in outcome:
            raise ServiceRefused(outcome["error"], (await self.user.get(self.path))["last_error"])
        await self._request("POST", f"{self.path}/complete", {"ticket": outcome["ticket"]})

    async def _request(self, method, path, body=None):
        response = await self.user.send(method, path, json=body)
        assert response.status_code < 500, response.text
        if response.is_error:
            raise ServiceRefused(response.json()["code"], response.json()["detail"])
        return response.json()


def _sample(tool):
    """A value for each required field. The others are left to their defaults."""
    schema = tool["input_schema"]
    fields = schema.get("properties", {})
    return {name: _SAMPLES.get(fields[name].get("type"), "text") for name in schema.get("required", ())}

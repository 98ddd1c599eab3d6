import json
import signal

from joserfc import jwt
from joserfc.errors import JoseError
from joserfc.jwk import KeySet
from starlette.responses import Response

from tests.end_to_end.test_main_job import outlive_token
from tests.interop.notes import ProtectedNotes
from tests.interop.processes import NODE, PROGRAMS, running
from tests.providers import Call, Say
from tests.rest_apis.api import connect, notes_api
from tests.support import main_job
from tests.support.http import free_port


def protect(api, issuer, keys):
    """The API takes only the provider's tokens, and its document names the provider's endpoints."""
    flow = {"authorizationUrl": f"{issuer}/auth", "tokenUrl": f"{issuer}/token", "scopes": {}}
    api.secure(oauth={"type": "oauth2", "flows": {"authorizationCode": flow}})
    api.document["security"] = [{"oauth": ["notes:read"]}]
    api.document["paths"]["/notes"]["post"]["security"] = [{"oauth": ["notes:write"]}]

    def guard(request):
        try:
            claims = jwt.decode(request.headers["authorization"].removeprefix("Bearer "), keys, ["ES256"]).claims
            jwt.JWTClaimsRegistry(aud={"essential": True, "value": api.url}).validate(claims)
        except JoseError:
            return Response(status_code=401)
        request.login = claims["sub"]
        needed = "notes:write" if request.method == "POST" else "notes:read"
        return None if needed in claims["scope"].split() else Response(status_code=403)

    api.guard = guard


async def test_consent_a_read_an_approved_write_through_a_restart_and_a_refresh(deployment, model):
    async with notes_api() as api, running(*NODE, str(PROGRAMS / "provider.mjs"), api.url, "3") as issuer:
        provider, port = ProtectedNotes(api.origin, issuer), free_port()
        service = await deployment.spawn(port=port, log_level="debug")
        admin, http = service.admin, service.admin.http
        protect(api, issuer, KeySet.import_key_set((await http.get(f"{issuer}/jwks")).json()))

        server = await admin.post("/v1/servers", {"name": "notes", "openapi": api.openapi})
        redirect_uri = (await admin.post("/v1/servers/inspect", {"server": "notes"}))["redirect_uri"]
        wanted = {"redirect_uris": [redirect_uri], "grant_types": ["authorization_code", "refresh_token"]}
        client = (await http.post(f"{issuer}/reg", json=wanted)).json()
        await admin.patch("/v1/servers/notes", {name: client[name] for name in ("client_id", "client_secret")})

        user = admin.as_user("owner")
        connection = await main_job.consent(user, provider, await connect(user, server, return_url=main_job.RETURN_URL))
        write = Call("notes__write_note", {"body": {"text": "hello"}})
        model.script(Call("notes__read_note", {"name": "welcome"}), write, Say("Saved."))
        run = await user.run()
        assert [call["status"] for call in await user.list("/v1/calls")] == ["awaiting_approval", "succeeded"]

        await service.kill(signal.SIGKILL)
        service = await deployment.spawn(port=port, log_level="debug")
        user = service.admin.as_user("owner")
        await outlive_token(user, connection)
        await user.approve(run["waiting_on"][0]["approval_id"])

        assert (await user.finished(run))["output"] == "Saved."
        writes = [(each.login, json.loads(each.content)) for each in api.requests if each.method == "POST"]
        assert writes == [("owner", {"text": "hello"})]
        assert set(await provider.refreshes()) == {"ok"}
        await user.delete(f"/v1/connections/{connection['id']}")
        log = await provider.token_log()
        assert {entry["client_id"] for entry in log if entry["event"] == "grant"} == {client["client_id"]}
        assert "grant_revoked" in [entry["event"] for entry in log]
        shown = service.log.read_text() + repr([request.body for request in model.requests])
        assert [each for each in (*await provider.issued_tokens(), client["client_secret"]) if each in shown] == []
        assert "Traceback" not in shown

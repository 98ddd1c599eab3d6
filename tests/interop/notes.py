"""An OAuth-protected MCP server that we did not write: oidc-provider in front of fastmcp."""

import re
from contextlib import asynccontextmanager

import httpx

from tests.interop.processes import FASTMCP_PYTHON, NODE, NODE_MODULES, PROGRAMS, installed, running
from tests.support.http import bind_loopback, url_of


def _browser():
    # Everything here is plain HTTP on loopback, so skip the cost of loading certificates.
    return httpx.AsyncClient(timeout=60, trust_env=False, verify=False)


async def _get_json(url, **params):
    async with _browser() as http:
        return (await http.get(url, params=params)).raise_for_status().json()


class HeldRefresh:
    def __init__(self, issuer):
        self._issuer = issuer

    async def arrived(self):
        """Returns once a refresh request is being held."""
        await _get_json(f"{self._issuer}/_test/arrived")


class ProtectedNotes:
    """Its tools are `read_note(name="welcome")` and `write_note(text, name="note")`. Each login has its own notes."""

    def __init__(self, origin, issuer):
        self._origin = origin
        self.url = f"{origin}/mcp"
        self.issuer = issuer

    async def consent(self, authorize_url, login="user-1", allow=True):
        """Signs in from a fresh browser and answers the consent page. Returns the callback URL, unvisited."""
        async with _browser() as browser:
            page = await browser.get(authorize_url)
            for _ in range(12):
                if page.is_redirect:
                    target = str(page.url.join(page.headers["location"]))
                    if not target.startswith(f"{self.issuer}/"):
                        return target
                    page = await browser.get(target)
                elif not (prompt := re.search(r'name="prompt" value="(\w+)"', page.text)):
                    break
                elif prompt[1] == "consent" and not allow:
                    page = await browser.get(f"{page.url}/abort")
                else:
                    page = await browser.post(page.url, data={"prompt": prompt[1], "login": login, "password": "any"})
        raise AssertionError(f"The provider stopped at {page.url} with {page.status_code}: {page.text}")

    async def writes(self):
        """Every `write_note` that ran, oldest first, as `{login, name, text}`."""
        return await _get_json(f"{self._origin}/_test/writes")

    async def token_log(self):
        """What the provider did, oldest first. `result` is "ok" or the OAuth error code.

        - `{event: "grant", grant_type, result, client_id, login, access_token, refresh_token}`: a token request.
        - `{event: "revocation", result, client_id, token}`: a revocation request.
        - `{event: "grant_revoked", grant_id}`: a grant ended, on request or because a spent token was replayed.
        """
        return await _get_json(f"{self.issuer}/_test/log")

    async def refreshes(self):
        """The result of each refresh request, oldest first."""
        return [entry["result"] for entry in await self.token_log() if entry.get("grant_type") == "refresh_token"]

    async def issued_tokens(self):
        log = await self.token_log()
        return [entry[kind] for entry in log for kind in ("access_token", "refresh_token") if entry.get(kind)]

    async def revoke_grants(self):
        """Withdraws every consent at the provider. Access tokens are JWTs, so they work until they expire."""
        await _get_json(f"{self.issuer}/_test/revoke")

    @asynccontextmanager
    async def hold_refresh(self, *, after):
        """Holds the next refresh request until the block ends. Later ones pass.

        With `after`, the provider has rotated the token and only its reply is held. Otherwise it has not seen the
        request, and never does if the sender dies meanwhile.
        """
        await _get_json(f"{self.issuer}/_test/hold", after=after)
        try:
            yield HeldRefresh(self.issuer)
        finally:
            await _get_json(f"{self.issuer}/_test/release")


@asynccontextmanager
async def protected_notes(access_token_seconds=3):
    """A JWT's expiry is in whole seconds, so a token may die up to a second before its `expires_in` says."""
    installed(NODE_MODULES / "oidc-provider")
    # Each server must know the other's address, so the port of the one that starts second is bound here.
    with bind_loopback() as listener:
        provider = (*NODE, str(PROGRAMS / "provider.mjs"), f"{url_of(listener)}/mcp", str(access_token_seconds))
        notes = (installed(FASTMCP_PYTHON), str(PROGRAMS / "notes_server.py"), str(listener.fileno()))
        async with (
            running(*provider) as issuer,
            running(*notes, issuer, env={"FASTMCP_CHECK_FOR_UPDATES": "off"}, pass_fds=[listener.fileno()]) as origin,
        ):
            yield ProtectedNotes(origin, issuer)

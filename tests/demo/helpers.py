"""Starts the sample tracker, and acts as its OAuth client and as the user's browser."""

import html
import re
import secrets
from contextlib import asynccontextmanager

import httpx
from authlib.oauth2.rfc7636 import create_s256_code_challenge
from mcp import Client
from mcp.client.oauth import BearerAuth

from app.demo.tracker.application import create_tracker_app
from tests.support.http import bind_loopback, serving, url_of
from tests.support.main_job import RETURN_URL

REDIRECT_URI = "http://127.0.0.1:8700/callback"
VERIFIER = secrets.token_urlsafe(48)


def browser():
    # The tracker is plain HTTP on loopback, so skip the cost of loading certificates.
    return httpx.AsyncClient(timeout=60, trust_env=False, verify=False)


def csrf_token(page):
    return html.unescape(re.search(r'name="csrf_token" value="([^"]*)"', page.text)[1])


async def consent(authorize_url, allow=True):
    """Submits the consent page as a browser would, and returns the callback URL without visiting it."""
    async with browser() as http:
        page = await http.get(authorize_url)
        if page.status_code == 200:
            answer = {"csrf_token": csrf_token(page), "decision": "allow" if allow else "deny"}
            page = await http.post(authorize_url, data=answer)
    assert page.is_redirect, f"The tracker answered {page.status_code}: {page.text}"
    return page.headers["location"]


def without_none(values):
    return {name: value for name, value in values.items() if value is not None}


class TrackerClient:
    """Makes the tracker's OAuth requests one at a time. Keyword arguments replace parameters, and None removes one."""

    def __init__(self, url, http):
        self.url = url
        self.mcp_url = f"{url}/mcp"
        self.http = http

    async def register(self, **changes):
        metadata = {
            "client_name": "Test application",
            "redirect_uris": [REDIRECT_URI],
            "grant_types": ["authorization_code", "refresh_token"],
            "token_endpoint_auth_method": "none",
        }
        return await self.http.post(f"{self.url}/register", json=without_none(metadata | changes))

    async def new_client(self, **changes):
        return (await self.register(**changes)).raise_for_status().json()["client_id"]

    def authorize_url(self, client_id, **changes):
        query = {
            "response_type": "code",
            "client_id": client_id,
            "redirect_uri": REDIRECT_URI,
            "state": "xyz",
            "resource": self.mcp_url,
            "code_challenge": create_s256_code_challenge(VERIFIER),
            "code_challenge_method": "S256",
        }
        return str(httpx.URL(f"{self.url}/authorize", params=without_none(query | changes)))

    async def callback(self, client_id, allow=True, **changes):
        return httpx.URL(await consent(self.authorize_url(client_id, **changes), allow)).params

    async def exchange(self, client_id, code, **changes):
        form = {"client_id": client_id, "code": code, "code_verifier": VERIFIER, "redirect_uri": REDIRECT_URI}
        return await self._token("authorization_code", form | changes)

    async def refresh(self, client_id, tokens, **changes):
        return await self._token(
            "refresh_token", {"client_id": client_id, "refresh_token": tokens["refresh_token"]} | changes
        )

    async def _token(self, grant_type, form):
        return await self.http.post(f"{self.url}/token", data=without_none({"grant_type": grant_type} | form))

    async def grant(self, **changes):
        """Registers a client and completes its authorization. Returns its id and its tokens."""
        client_id = await self.new_client()
        code = (await self.callback(client_id, **changes))["code"]
        return client_id, (await self.exchange(client_id, code)).raise_for_status().json()

    async def accepts(self, access_token):
        reply = await self.http.post(
            self.mcp_url,
            json={"jsonrpc": "2.0", "id": 1, "method": "ping"},
            headers={"Authorization": f"Bearer {access_token}", "Accept": "application/json, text/event-stream"},
        )
        assert reply.status_code in (200, 401)
        return reply.status_code == 200

    def mcp(self, tokens, **options):
        return Client(self.mcp_url, auth=BearerAuth(tokens["access_token"]), **options)


@asynccontextmanager
async def running_tracker(data_dir, token_seconds=600):
    listener = bind_loopback()
    app = create_tracker_app(url_of(listener), data_dir, token_seconds=token_seconds)
    async with serving(app, listener, lifespan="on") as url, browser() as http:
        yield TrackerClient(url, http)


async def connect_tracker(user, tracker):
    """Connects it for a user of the service, through its consent page."""
    connection = await user.connect(tracker.mcp_url, "tracker", return_url=RETURN_URL)
    callback = await user.http.get(await consent(connection["authorize_url"]))
    ticket = httpx.URL(callback.headers["location"]).params["ticket"]
    await user.post(f"/v1/connections/{connection['id']}/complete", {"ticket": ticket})

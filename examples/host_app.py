"""A small application that lets its own users connect tools and hand work to an agent.

docs/embedding.md starts it. Its sign-in asks only for a name, and it keeps everything in memory.
"""

import json
import os
import secrets
from html import escape
from typing import Annotated, Any
from urllib.parse import quote

import httpx
import uvicorn
from fastapi import Cookie, Depends, FastAPI, Form, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from pydantic import StringConstraints
from standardwebhooks import Webhook, WebhookVerificationError

Field = Annotated[str, Form(), StringConstraints(strip_whitespace=True, min_length=1)]


def create_app(deputize: httpx.AsyncClient, webhook_secret: str) -> FastAPI:
    app = FastAPI()
    sessions: dict[str, str] = {}
    inbox: dict[str, dict[str, Any]] = {}

    def signed_in(host_session: Annotated[str, Cookie()] = "") -> str:
        if host_session not in sessions:
            raise HTTPException(303, headers={"Location": "/sign-in"})
        return sessions[host_session]

    User = Annotated[str, Depends(signed_in)]  # noqa: N806

    async def as_user(user: str, method: str, path: str, body: Any = None) -> Any:
        """The key stays on this server. The header is always the user whom we signed in, never one from a form."""
        response = await deputize.request(method, path, json=body, headers=[(b"Deputize-User", user.encode())])
        if response.is_error:
            raise HTTPException(response.status_code, response.json()["detail"])
        return response.json()

    @app.get("/sign-in")
    def sign_in_page() -> Response:
        return HTMLResponse(form("/sign-in", "Sign in", "name"))

    @app.post("/sign-in")
    def sign_in(name: Field) -> Response:
        sessions[token := secrets.token_urlsafe()] = name
        response = RedirectResponse("/", 303)
        response.set_cookie("host_session", token, httponly=True, samesite="lax")
        return response

    @app.post("/connect")
    async def connect(request: Request, user: User, name: Field, url: Field) -> Response:
        body = {"name": name, "url": url, "return_url": str(request.url_for("connected"))}
        connection = await as_user(user, "POST", "/v1/connections", body)
        return RedirectResponse(connection["authorize_url"] or "/", 303)

    @app.get("/connected")
    async def connected(user: User, connection_id: str, ticket: str = "", error: str = "") -> Response:
        if error:
            raise HTTPException(400, f"The provider said: {error}")
        await as_user(user, "POST", f"/v1/connections/{quote(connection_id, safe='')}/complete", {"ticket": ticket})
        return RedirectResponse("/", 303)

    @app.post("/runs")
    async def start_run(user: User, task: Field) -> Response:
        await as_user(user, "POST", "/v1/runs", {"input": task})
        return RedirectResponse("/", 303)

    @app.post("/webhook", status_code=204)
    async def hear(request: Request) -> None:
        try:
            event = Webhook(webhook_secret).verify(await request.body(), dict(request.headers))
        except WebhookVerificationError:
            raise HTTPException(400, "The signature is wrong.") from None
        # Deliveries can repeat or come out of order, so a decision is never replaced by its request.
        if event["type"] == "approval.requested":
            inbox.setdefault(event["data"]["id"], event["data"])
        elif event["type"] == "approval.decided":
            inbox[event["data"]["id"]] = event["data"]

    @app.post("/approvals/{id}/{decision}")
    async def decide(user: User, id: str, decision: str) -> Response:
        verb = "approve" if decision == "approve" else "deny"
        inbox[id] = await as_user(user, "POST", f"/v1/approvals/{quote(id, safe='')}/{verb}")
        return RedirectResponse("/", 303)

    @app.get("/")
    async def home(user: User) -> Response:
        connections, runs = [(await as_user(user, "GET", path))["data"] for path in ("/v1/connections", "/v1/runs")]
        waiting = [each for each in inbox.values() if each["user"] == user and each["status"] == "pending"]
        parts = [
            "<h2>Connections</h2>",
            *(line(each["name"], each["status"]) for each in connections),
            form("/connect", "Connect", "name", "url"),
            "<h2>Waiting for you</h2>",
            *(
                line(each["tool"], json.dumps(each["arguments"]))
                + form(f"/approvals/{each['id']}/approve", "Approve")
                + form(f"/approvals/{each['id']}/deny", "Deny")
                for each in waiting
            ),
            "<h2>Runs</h2>",
            form("/runs", "Start", "task"),
            *(line(run["status"], run["output"] or "", f"USD {run['usage']['cost_usd'] or '?'}") for run in runs),
        ]
        return HTMLResponse("".join(parts))

    return app


def line(*texts: str) -> str:
    return f"<p>{' · '.join(map(escape, texts))}</p>"


def form(action: str, button: str, *fields: str) -> str:
    inputs = "".join(f'<input name="{name}" placeholder="{name}" required> ' for name in fields)
    return f'<form method="post" action="{escape(action)}">{inputs}<button>{button}</button></form>'


if __name__ == "__main__":
    key = {"Authorization": f"Bearer {os.environ['DEPUTIZE_API_KEY']}"}
    client = httpx.AsyncClient(base_url=os.environ["DEPUTIZE_URL"], headers=key, timeout=60)
    uvicorn.run(create_app(client, os.environ["WEBHOOK_SECRET"]), host="127.0.0.1", port=8800)

"""A chat with the agent. Deputize stores the conversation, and this server passes its live text on to the page."""

import secrets
from collections.abc import AsyncIterator
from typing import Annotated
from urllib.parse import urlencode

from fastapi import APIRouter, Depends, Form, Header, Request, Response
from fastapi.responses import RedirectResponse
from fastapi.sse import EventSourceResponse, ServerSentEvent

from deputize_client import types

from .customers import SERVER
from .deps import Host, HostDep, SignedIn, UserClient, templates

router = APIRouter()


def deputize_page(host: Host, path: str) -> str:
    """`/login` asks our sign-in who this is, even if the browser still has an earlier user's Deputize session."""
    return f"{host.deputize_url}/login?{urlencode({'next': path})}"


@router.get("/")
async def chat_page(request: Request, host: HostDep, user: SignedIn, client: UserClient) -> Response:
    run = next(iter((await client.runs.list(page_size=1).page()).data), None)
    messages = await client.sessions.messages(run.session_id, order="asc").all() if run else []
    context = {
        "user": user,
        "connect_url": deputize_page(host, "/connect"),
        "messages": messages,
        "run": run,
        "form_id": secrets.token_urlsafe(),
    }
    return templates.TemplateResponse(request, "chat.html", context)


@router.post("/chat")
async def send(
    client: UserClient,
    text: Annotated[str, Form()],
    form_id: Annotated[str, Form()],
    session_id: Annotated[str | None, Form()] = None,
) -> Response:
    # With the key, a form that is sent twice starts one run. It waits until the user has connected its `servers`.
    await client.runs.create(input=text, session_id=session_id, servers=[SERVER], idempotency_key=form_id)
    return RedirectResponse("/", 303)


async def own_run(client: UserClient, id: str) -> types.RunPublic:
    """Fails before the stream begins, while the reply can still be a 404."""
    return await client.runs.get(id)


@router.get("/runs/{id}/events", response_class=EventSourceResponse)
async def stream(
    host: HostDep,
    client: UserClient,
    run: Annotated[types.RunPublic, Depends(own_run)],
    last_event_id: Annotated[str | None, Header()] = None,
) -> AsyncIterator[ServerSentEvent]:
    async with client.runs.stream(run.id, after=last_event_id) as events:
        async for event in events:
            if change := change_to_page(host, event):
                yield ServerSentEvent(data=change, id=events.last_event_id)


def change_to_page(host: Host, event: types.Event) -> dict[str, str] | None:
    """What static/chat.js should show. Tools' results stay on the server."""
    match event:
        case types.TextDeltaEvent():
            return {"kind": "append", "text": event.data.text}
        case types.TextSnapshotEvent():
            return {"kind": "replace", "text": event.data.text}
        case types.RetryEvent():
            return {"kind": "replace", "text": ""}
        case types.MessageCompletedEvent():
            return {"kind": "message", "text": event.data.text}
        case types.ToolStartedEvent():
            return {"kind": "status", "text": f"Using {event.data.tool}…"}
        case types.ApprovalRequestedEvent():
            whose = "a manager's" if event.data.approver == "team" else "your"
            url = deputize_page(host, f"/approvals/{event.data.approval_id}")
            return {"kind": "status", "text": f"{event.data.tool} waits for {whose} approval.", "url": url}
        case types.RunWaitingEvent() if event.data.status == "awaiting_authorization":
            return {"kind": "status", "text": "Connect the tracker to go on.", "url": deputize_page(host, "/connect")}
        case types.RunFinishedEvent():
            return {"kind": "finished", "text": event.data.error.detail if event.data.error else ""}
    return None

"""The application's own sign-in, which is also Deputize's `DEPUTIZE_SIGN_IN_URL`."""

import secrets
from typing import Annotated
from urllib.parse import urlencode

from fastapi import APIRouter, Cookie, Form, Request, Response
from fastapi.responses import RedirectResponse

from .deps import HostDep, Visitor, templates

router = APIRouter()


@router.get("/sign-in")
async def sign_in_page(request: Request, host: HostDep, user: Visitor, next: str = "") -> Response:
    """`next` is the path of one of Deputize's pages. Pass it on as it is: Deputize refuses any other."""
    if user is None:
        return templates.TemplateResponse(request, "sign_in.html", {"users": host.customers.users, "next": next})
    if not next:
        return RedirectResponse("/", 303)
    link = await host.acting_for(user).login_links.create(next=next)
    return RedirectResponse(link.url, 303)


@router.post("/sign-in")
async def sign_in(host: HostDep, user_id: Annotated[str, Form()], next: Annotated[str, Form()] = "") -> Response:
    """REPLACE THIS with your real sign-in. It believes whoever the visitor says that they are."""
    secret = secrets.token_urlsafe()
    host.sessions[secret] = user_id
    response = RedirectResponse(f"/sign-in?{urlencode({'next': next})}", 303)
    response.set_cookie("compass_session", secret, httponly=True, samesite="lax", secure=host.url.startswith("https:"))
    return response


@router.post("/sign-out")
async def sign_out(host: HostDep, user: Visitor, compass_session: Annotated[str, Cookie()] = "") -> Response:
    host.sessions.pop(compass_session, None)
    if user is not None:
        await host.acting_for(user).login_links.revoke_all()
    return RedirectResponse("/sign-in", 303)

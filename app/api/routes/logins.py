from urllib.parse import quote, urlencode

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from app.api.deps import Caller, Idempotent, Rt, Visitor, set_session
from app.api.pages import page
from app.auth import cookies, keys, logins
from app.auth.schemas import LoginLink, LoginLinkCreate
from app.core.errors import BadRequest, Unauthenticated

router = APIRouter(tags=["sign-in"])


@router.post("/v1/login-links", status_code=201)
async def create_login_link(
    rt: Rt, caller: Caller, idempotent: Idempotent, body: LoginLinkCreate | None = None
) -> LoginLink:
    """A single-use link that signs a browser in as the acting user."""
    keys.require_maker(caller)
    return await idempotent.once(LoginLink, lambda: logins.create_link(rt, caller, body or LoginLinkCreate()))


@router.get("/login", include_in_schema=False)
async def follow_login_link(
    rt: Rt, request: Request, visitor: Visitor, token: str = "", connection_id: str | None = None, sure: bool = False
) -> Response:
    base = rt.settings.public_url
    try:
        owner = await logins.whose(rt, token)
        # Another site could otherwise sign the browser in as its own user, and collect what is connected next.
        site = request.headers.get("sec-fetch-site")
        replaces_someone = visitor is not None and visitor.owner is not None and visitor.owner.user_id != owner.user_id
        is_confirmed = sure and site in (None, "same-origin")
        if not is_confirmed and (replaces_someone or site not in (None, "none", "same-origin")):
            query = urlencode({"token": token, "sure": 1} | ({"connection_id": connection_id} if connection_id else {}))
            warning = f"Whatever you connect next will belong to {owner.user}. If that is not you, close this page."
            return page(f"Sign in as {owner.user}?", warning, link=("Sign in", f"{base}/login?{query}"))
        _, secret = await logins.redeem(rt, token)
    except Unauthenticated as error:
        return page("This link no longer works", error.detail, status=401, link=("Go to the console", f"{base}/"))
    response = RedirectResponse(f"{base}/connect/{quote(connection_id, safe='')}" if connection_id else f"{base}/", 303)
    set_session(rt, response, secret)
    return response


@router.post("/v1/logout", status_code=204)
async def sign_out(rt: Rt, caller: Caller, response: Response) -> None:
    if caller.credential_kind != "session":
        raise BadRequest("not_a_session", "Only a console session signs out. End a key with DELETE /v1/keys/{id}.")
    await logins.sign_out(rt, caller)
    response.delete_cookie(cookies.name(rt.settings, cookies.SESSION), **cookies.attributes(rt.settings))

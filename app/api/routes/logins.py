from urllib.parse import quote

from fastapi import APIRouter, Response
from fastapi.responses import RedirectResponse

from app.api.deps import SESSION_COOKIE, Caller, Idempotent, Rt
from app.api.pages import page
from app.auth import keys, logins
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
async def sign_in(rt: Rt, token: str = "", connection_id: str | None = None) -> Response:
    try:
        _, secret = await logins.redeem(rt, token)
    except Unauthenticated as error:
        return page("This link no longer works", error.detail, status=401)
    base = rt.settings.public_url
    response = RedirectResponse(f"{base}/connect/{quote(connection_id, safe='')}" if connection_id else f"{base}/", 303)
    secure = base.startswith("https:")
    response.set_cookie(SESSION_COOKIE, secret, logins.SESSION_SECONDS, httponly=True, samesite="lax", secure=secure)
    return response


@router.post("/v1/logout", status_code=204)
async def sign_out(rt: Rt, caller: Caller, response: Response) -> None:
    if caller.credential_kind != "session":
        raise BadRequest("not_a_session", "Only a console session signs out. End a key with DELETE /v1/keys/{id}.")
    await logins.sign_out(rt, caller)
    response.delete_cookie(SESSION_COOKIE)

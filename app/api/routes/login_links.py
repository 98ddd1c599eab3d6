from urllib.parse import quote, urlencode

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from app.api.admission import AdmittedRoute
from app.api.deps import Caller, Idempotent, ServicesDep, Visitor, set_session_cookie
from app.auth import keys, logins, redirects
from app.auth.principal import Principal
from app.auth.schemas import LoginLink, LoginLinkCreate
from app.core.db.models import Owner
from app.core.errors import DeputizeError
from app.core.pages import page
from app.core.settings import Settings

router = APIRouter(tags=["sign-in"], route_class=AdmittedRoute)


@router.post("/v1/login-links", status_code=201)
async def create_login_link(
    services: ServicesDep, caller: Caller, idempotent: Idempotent, body: LoginLinkCreate | None = None
) -> LoginLink:
    """A single-use link that signs a browser in as the acting user."""
    keys.require_issuer(caller)
    return await idempotent.once(LoginLink, lambda: logins.create_link(services, caller, body or LoginLinkCreate()))


@router.delete("/v1/login-links", status_code=204)
async def revoke_login_links(services: ServicesDep, caller: Caller) -> None:
    """Withdraws the acting user's login links, and ends the sessions that they opened. Call it at your own sign-out."""
    await logins.revoke_links(services.db, caller)


@router.get("/login", include_in_schema=False)
async def follow_login_link(
    services: ServicesDep,
    request: Request,
    visitor: Visitor,
    token: str | None = None,
    next: str = "/",
    connection_id: str | None = None,
    state: str = "",
) -> Response:
    """Without a token, sends the browser to wherever it signs in."""
    settings = services.settings
    path, hosts_state = redirects.split_state(f"/connect/{quote(connection_id, safe='')}" if connection_id else next)
    if not redirects.is_own_path(path):
        why = "It leads to a page that is not one of ours, so you were not signed in. Ask for a new link."
        return page(settings, "This link was changed", why, status=400)
    if token is None:
        return redirects.to_sign_in(settings, request, path)
    try:
        owner = await logins.owner_of_link(services.db, token)
        if not redirects.is_own_state(settings, request, state or hosts_state) and _must_ask(request, visitor, owner):
            return _ask(settings, request, owner, {"token": token, "next": path})
        _, secret = await logins.redeem(services.db, token)
    except DeputizeError as error:
        return _refused(settings, error, visitor, path)
    response = RedirectResponse(settings.public_url + path, 303)
    set_session_cookie(settings, response, secret)
    if settings.sign_in_url:
        redirects.forget_tries(settings, response)
    return response


def _must_ask(request: Request, visitor: Principal | None, owner: Owner) -> bool:
    """Another site could sign the browser in as its own user, and a scanner or a preview would use the link up."""
    if "sec-purpose" in request.headers:
        return True
    if visitor and visitor.owner:
        return visitor.owner.user_id != owner.user_id
    is_trusted = request.headers.get("sec-fetch-site") in ("none", "same-origin")
    return "confirm" in request.query_params or (redirects.is_browser(request) and not is_trusted)


def _ask(settings: Settings, request: Request, owner: Owner, query: dict[str, str]) -> Response:
    state = redirects.state_of(settings, request)
    said = [f"Whatever you connect next will belong to {owner.user}. If that is not you, close this page."]
    if "state" in request.query_params:
        said.append("Signing in needs cookies. If you are asked this again, allow them for this site.")
    again = f"{settings.public_url}/login?{urlencode(query | {'confirm': '1', 'state': state})}"
    response = page(settings, f"Sign in as {owner.user}?", *said, link=("Sign in", again))
    redirects.set_state(settings, response, state)
    return response


def _refused(settings: Settings, error: DeputizeError, visitor: Principal | None, path: str) -> Response:
    """Never redirects, since a host whose links fail would send the browser straight back."""
    if visitor and visitor.owner:
        link = (f"Continue as {visitor.owner.user}", settings.public_url + path)
    else:
        link = ("Sign in again", f"{settings.public_url}/login?{urlencode({'next': path})}")
    title = "This link no longer works" if error.status == 401 else "You could not be signed in"
    return page(settings, title, error.detail, status=error.status, link=link)

"""What browsers and providers visit during an authorization."""

from urllib.parse import urlencode

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse, RedirectResponse

from app.api.admission import AdmittedRoute
from app.api.deps import ServicesDep, SignedIn
from app.auth import redirects
from app.connections import callbacks, flows, registrations, service
from app.connections.flows import with_outcome
from app.core.errors import DeputizeError, NotFound
from app.core.pages import page
from app.core.settings import Settings

router = APIRouter(include_in_schema=False, route_class=AdmittedRoute)


@router.get(registrations.METADATA_PATH)
async def client_metadata(services: ServicesDep) -> Response:
    application = registrations.application(services.settings)
    if application.metadata_url is None:
        raise NotFound("not_found", "There is no client metadata document. It needs an HTTPS DEPUTIZE_PUBLIC_URL.")
    return JSONResponse(application.metadata_document(), headers={"Cache-Control": "public, max-age=3600"})


@router.get("/oauth/callback/{issuer_hash}")
async def callback(services: ServicesDep, visitor: SignedIn, request: Request, issuer_hash: str) -> Response:
    settings, params = services.settings, request.query_params
    if any(len(set(params.getlist(name))) > 1 for name in ("state", "code", "iss")):
        return page(
            settings, "Nothing was connected", "The provider's answer contradicts itself. Authorize again.", status=400
        )
    try:
        answer = await callbacks.receive(services, visitor, issuer_hash, params)
    except DeputizeError as error:
        return _failed(settings, error)
    if answer.return_url is not None:
        outcome = {"error": answer.error.code} if answer.error else {"ticket": answer.ticket or ""}
        return RedirectResponse(with_outcome(answer.return_url, connection_id=answer.connection_id, **outcome), 303)
    if answer.error is not None:
        return _failed(settings, answer.error)
    assert visitor is not None
    connection = await service.get(services.db, visitor, answer.connection_id)
    return page(settings, f"{connection.name} is connected", "You can close this page.")


@router.get("/connect/{connection_id}")
async def connect(services: ServicesDep, visitor: SignedIn, request: Request, connection_id: str) -> Response:
    """Sends a signed-in owner, or an admin of the team that owns it, to the connection's consent page."""
    settings = services.settings
    if visitor is None or visitor.credential_kind != "session":
        if settings.sign_in_url:
            return redirects.to_sign_in(settings, request)
        sign_in = ("Sign in", f"{settings.public_url}/sign-in?{urlencode({'next': request.url.path})}")
        advice = f"Open this link again once {settings.app_name} has signed you in, or sign in with your account."
        return page(settings, "Sign in first", advice, status=401, link=sign_in)
    try:
        # An admin's rights count only for their team's connections, and never to consent in another user's place.
        await service.get_visible(services.db, visitor.personal, connection_id)
        connection = await service.get(services.db, visitor, connection_id)
        url = await flows.consent_page(services, visitor, connection)
    except DeputizeError as error:
        its_page = f"{settings.public_url}/connect?{urlencode({'connection': connection_id})}"
        if error.code == "not_oauth":
            return RedirectResponse(its_page, 303)
        if isinstance(error, NotFound):
            why = f"It was removed, or it belongs to someone other than {visitor.acting().user}, who is signed in here."
            return page(settings, "This connection was not found", why, status=404, link=("Continue", its_page))
        return _failed(settings, error)
    if url is None:
        return page(
            settings, f"{connection.name} is connected", "There is nothing more to do. You can close this page."
        )
    return RedirectResponse(url, 303)


def _failed(settings: Settings, error: DeputizeError) -> Response:
    titles = {
        "team_admin_only": "Ask an admin of your team",
        "sign_in_required": "Sign in to finish connecting",
        "flow_expired": "This link no longer works",
    }
    title, link = (
        titles.get(error.code, "Nothing was connected"),
        ("Your connections", f"{settings.public_url}/connect"),
    )
    return page(settings, title, error.detail, status=error.status, link=link)

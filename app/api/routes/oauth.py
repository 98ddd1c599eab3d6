"""What browsers and providers visit during an authorization."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse, RedirectResponse

from app.api.admission import AdmittedRoute
from app.api.deps import ServicesDep, SignedIn
from app.api.pages import page
from app.connections import callbacks, flows, registrations, service
from app.connections.flows import with_outcome
from app.core.errors import DeputizeError, NotFound

router = APIRouter(include_in_schema=False, route_class=AdmittedRoute)


@router.get(registrations.METADATA_PATH)
async def client_metadata(services: ServicesDep) -> Response:
    application = registrations.application(services.settings)
    if application.metadata_url is None:
        raise NotFound("not_found", "There is no client metadata document. It needs an HTTPS DEPUTIZE_PUBLIC_URL.")
    return JSONResponse(application.metadata_document(), headers={"Cache-Control": "public, max-age=3600"})


@router.get("/oauth/callback/{issuer_hash}")
async def callback(services: ServicesDep, visitor: SignedIn, request: Request, issuer_hash: str) -> Response:
    params = request.query_params
    if any(len(set(params.getlist(name))) > 1 for name in ("state", "code", "iss")):
        return page("Nothing was connected", "The provider's answer contradicts itself. Authorize again.", status=400)
    try:
        answer = await callbacks.receive(services, visitor, issuer_hash, params)
    except DeputizeError as error:
        return _failed(error)
    if answer.return_url is not None:
        outcome = {"error": answer.error.code} if answer.error else {"ticket": answer.ticket or ""}
        return RedirectResponse(with_outcome(answer.return_url, connection_id=answer.connection_id, **outcome), 303)
    if answer.error is not None:
        return _failed(answer.error)
    assert visitor is not None
    connection = await service.get(services.db, visitor, answer.connection_id)
    return page(f"{connection.name} is connected", "You can close this page.")


@router.get("/connect/{connection_id}")
async def connect(services: ServicesDep, visitor: SignedIn, connection_id: str) -> Response:
    """Sends a signed-in owner, or an admin of the team that owns it, to the connection's consent page."""
    if visitor is None or visitor.credential_kind != "session":
        return page("Sign in first", "Open a login link for the connection's owner, then come back.", status=401)
    try:
        # An admin's rights count only for their team's connections, and never to consent in another user's place.
        await service.get_visible(services.db, visitor.personal, connection_id)
        connection = await service.get(services.db, visitor, connection_id)
        url = await flows.consent_page(services, visitor, connection)
    except DeputizeError as error:
        return _failed(error)
    if url is None:
        return page(f"{connection.name} is connected", "There is nothing more to do. You can close this page.")
    return RedirectResponse(url, 303)


def _failed(error: DeputizeError) -> Response:
    titles = {
        "team_admin_only": "Ask an admin of your team",
        "sign_in_required": "Sign in to finish connecting",
        "flow_expired": "This link no longer works",
    }
    return page(titles.get(error.code, "Nothing was connected"), error.detail, status=error.status)

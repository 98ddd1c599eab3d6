from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from app.accounts import invitations, openid, passwords, schemas, service
from app.api.admission import AdmittedRoute
from app.api.deps import (
    Caller,
    Idempotent,
    ListQueryDep,
    ServicesDep,
    require_same_origin,
    secret_of,
    set_session_cookie,
)
from app.auth import cookies, logins, team_users
from app.core.deps import BaseServices
from app.core.errors import DeputizeError
from app.core.pages import page
from app.core.schemas import Page
from app.runs import withdrawals

router = APIRouter(tags=["sign-in"], route_class=AdmittedRoute)


@router.get("/v1/sign-in")
async def list_sign_in_methods(services: ServicesDep) -> schemas.SignInMethods:
    return schemas.SignInMethods(passwords=services.config.sign_in.passwords, providers=openid.providers(services))


@router.post("/v1/sign-in", status_code=204)
async def sign_in(services: ServicesDep, request: Request, response: Response, body: schemas.SignIn) -> None:
    """Sets the console's cookie."""
    require_same_origin(services.settings, request)
    set_session_cookie(services.settings, response, await passwords.sign_in(services, body, _address(request)))


@router.get("/v1/account")
async def get_account(services: ServicesDep, caller: Caller) -> schemas.AccountPublic:
    return schemas.AccountPublic.model_validate(await service.of_caller(services.db, caller))


@router.post("/v1/account/password", status_code=204)
async def change_password(
    services: ServicesDep, caller: Caller, request: Request, body: schemas.PasswordChange
) -> None:
    """Ends your other sessions."""
    await passwords.change(services, caller, body, _address(request))


@router.get("/v1/accounts")
async def list_accounts(services: ServicesDep, caller: Caller, list_query: ListQueryDep) -> Page[schemas.AccountPublic]:
    return await service.list_all(services.db, caller, list_query)


@router.post("/v1/invitations", status_code=201)
async def create_invitation(
    services: ServicesDep, caller: Caller, idempotent: Idempotent, body: schemas.InvitationCreate
) -> schemas.InvitationCreated:
    """For an email that has an account, the invitation resets how it signs in."""
    team_users.require_may_give(caller, body.role)
    body.team = caller.team_named(body.team)
    return await idempotent.once(
        schemas.InvitationCreated, lambda: invitations.create(services, body, caller.actor, admin=caller)
    )


@router.get("/v1/invitations")
async def list_invitations(
    services: ServicesDep, caller: Caller, list_query: ListQueryDep
) -> Page[schemas.InvitationPublic]:
    return await invitations.list_open(services.db, caller, list_query)


@router.delete("/v1/invitations/{id}", status_code=204)
async def revoke_invitation(services: ServicesDep, caller: Caller, id: str) -> None:
    await invitations.revoke(services.db, caller, id)


@router.post("/v1/invitations/inspect")
async def inspect_invitation(services: ServicesDep, body: schemas.InvitationToken) -> schemas.InvitationPublic:
    return await invitations.inspect(services.db, body.token)


@router.post("/v1/invitations/accept", status_code=204)
async def accept_invitation(
    services: ServicesDep, request: Request, response: Response, body: schemas.InvitationAcceptance
) -> None:
    """Sets the console's cookie."""
    require_same_origin(services.settings, request)
    set_session_cookie(services.settings, response, await passwords.accept_invitation(services, body))


@router.get("/openid/{name}", include_in_schema=False)
async def begin_openid(
    services: ServicesDep, request: Request, name: str, next: str = "/", invitation: str | None = None
) -> Response:
    try:
        if invitation:  # Another site could otherwise tie the visitor's identity to an invitation of its choosing.
            require_same_origin(services.settings, request)
        url, flow = await openid.begin(services, name, next=next, invitation=invitation)
    except DeputizeError as error:
        return _not_signed_in(services, error)
    response, cookie = RedirectResponse(url, 303), cookies.name(services.settings, cookies.OPENID_FLOW)
    response.set_cookie(cookie, flow, openid.FLOW_SECONDS, **cookies.attributes(services.settings))
    return response


@router.get("/openid/{name}/callback", include_in_schema=False)
async def finish_openid(services: ServicesDep, request: Request, name: str) -> Response:
    cookie = cookies.name(services.settings, cookies.OPENID_FLOW)
    try:
        url, secret = await openid.finish(services, name, request.cookies.get(cookie, ""), request.query_params)
    except DeputizeError as error:
        return _not_signed_in(services, error)
    response = RedirectResponse(url, 303)
    response.delete_cookie(cookie, **cookies.attributes(services.settings))
    set_session_cookie(services.settings, response, secret)
    return response


def _not_signed_in(services: BaseServices, error: DeputizeError) -> Response:
    again = ("Back to sign-in", f"{services.settings.public_url}/sign-in")
    return page(services.settings, "You are not signed in", error.detail, status=error.status, link=again)


def _address(request: Request) -> str:
    return request.client.host if request.client else "unknown"


@router.post("/v1/logout", status_code=204)
async def sign_out(services: ServicesDep, request: Request, response: Response) -> None:
    """Ends the cookie's session. It also works for a user who is disabled, or whose team is suspended."""
    for token_id in await logins.sign_out(services.db, await secret_of(services.settings, request)):
        await withdrawals.cancel_work_of(services.db, token_id)
    response.delete_cookie(cookies.name(services.settings, cookies.SESSION), **cookies.attributes(services.settings))

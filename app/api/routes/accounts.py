from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from app.accounts import invitations, openid, passwords, service
from app.accounts.schemas import (
    AccountPublic,
    InvitationAcceptance,
    InvitationCreate,
    InvitationCreated,
    InvitationPublic,
    InvitationToken,
    PasswordChange,
    SignIn,
    SignInMethods,
)
from app.api.deps import Caller, Idempotent, Paging, Rt, require_own_page, set_session
from app.api.pages import page
from app.auth import cookies
from app.core.errors import DeputizeError
from app.core.runtime import Runtime
from app.core.shapes import Page

router = APIRouter(tags=["sign-in"])


@router.get("/v1/sign-in")
async def list_sign_in_methods(rt: Rt) -> SignInMethods:
    return SignInMethods(passwords=rt.config.sign_in.passwords, providers=openid.providers(rt))


@router.post("/v1/sign-in", status_code=204)
async def sign_in(rt: Rt, request: Request, response: Response, body: SignIn) -> None:
    """Sets the console's cookie."""
    require_own_page(rt, request)
    set_session(rt, response, await passwords.sign_in(rt, body, _address(request)))


@router.get("/v1/account")
async def get_account(rt: Rt, caller: Caller) -> AccountPublic:
    return AccountPublic.model_validate(await service.own(rt, caller))


@router.post("/v1/account/password", status_code=204)
async def change_password(rt: Rt, caller: Caller, request: Request, body: PasswordChange) -> None:
    """Ends your other sessions."""
    await passwords.change(rt, caller, body, _address(request))


@router.get("/v1/accounts")
async def list_accounts(rt: Rt, caller: Caller, paging: Paging) -> Page[AccountPublic]:
    caller.require_admin()
    return await service.list_all(rt, paging)


@router.post("/v1/invitations", status_code=201)
async def create_invitation(
    rt: Rt, caller: Caller, idempotent: Idempotent, body: InvitationCreate
) -> InvitationCreated:
    """For an email that has an account, the invitation resets how it signs in."""
    caller.require_admin()
    return await idempotent.once(InvitationCreated, lambda: invitations.create(rt, body, caller.actor))


@router.get("/v1/invitations")
async def list_invitations(rt: Rt, caller: Caller, paging: Paging) -> Page[InvitationPublic]:
    caller.require_admin()
    return await invitations.list_open(rt, paging)


@router.delete("/v1/invitations/{id}", status_code=204)
async def revoke_invitation(rt: Rt, caller: Caller, id: str) -> None:
    caller.require_admin()
    await invitations.revoke(rt, id, caller.actor)


@router.post("/v1/invitations/inspect")
async def inspect_invitation(rt: Rt, body: InvitationToken) -> InvitationPublic:
    return InvitationPublic.model_validate(await invitations.inspect(rt, body.token))


@router.post("/v1/invitations/accept", status_code=204)
async def accept_invitation(rt: Rt, request: Request, response: Response, body: InvitationAcceptance) -> None:
    """Sets the console's cookie."""
    require_own_page(rt, request)
    set_session(rt, response, await passwords.accept_invitation(rt, body))


@router.get("/openid/{name}", include_in_schema=False)
async def begin_openid(rt: Rt, request: Request, name: str, next: str = "/", invitation: str | None = None) -> Response:
    try:
        if invitation:  # Another site could otherwise tie the visitor's identity to an invitation of its choosing.
            require_own_page(rt, request)
        url, flow = await openid.begin(rt, name, next=next, invitation=invitation)
    except DeputizeError as error:
        return _not_signed_in(rt, error)
    response, cookie = RedirectResponse(url, 303), cookies.name(rt.settings, cookies.OPENID_FLOW)
    response.set_cookie(cookie, flow, openid.FLOW_SECONDS, **cookies.attributes(rt.settings))
    return response


@router.get("/openid/{name}/callback", include_in_schema=False)
async def finish_openid(rt: Rt, request: Request, name: str) -> Response:
    cookie = cookies.name(rt.settings, cookies.OPENID_FLOW)
    try:
        url, secret = await openid.finish(rt, name, request.cookies.get(cookie, ""), request.query_params)
    except DeputizeError as error:
        return _not_signed_in(rt, error)
    response = RedirectResponse(url, 303)
    response.delete_cookie(cookie, **cookies.attributes(rt.settings))
    set_session(rt, response, secret)
    return response


def _not_signed_in(rt: Runtime, error: DeputizeError) -> Response:
    again = ("Back to sign-in", f"{rt.settings.public_url}/sign-in")
    return page("You are not signed in", error.detail, status=error.status, link=again)


def _address(request: Request) -> str:
    return request.client.host if request.client else "unknown"

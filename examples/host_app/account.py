"""A manager's page: the company's bill, and closing its account."""

from typing import Annotated

from fastapi import APIRouter, Depends, Form, HTTPException, Request, Response

from .customers import User
from .deps import HostDep, SignedIn, templates

router = APIRouter()


async def _manager(user: SignedIn) -> User:
    if not user.is_manager:
        raise HTTPException(403, "Only a manager can open the account.")
    return user


# These routes use the admin key, so the customer must come from the session, and never from the request.
Manager = Annotated[User, Depends(_manager)]


@router.get("/account")
async def account_page(request: Request, host: HostDep, user: Manager) -> Response:
    context = {"user": user, "users": host.customers.users, "bill": await host.customers.bill(user.customer)}
    return templates.TemplateResponse(request, "account.html", context)


@router.post("/account/close")
async def close(request: Request, host: HostDep, user: Manager, name: Annotated[str, Form()]) -> Response:
    if name.strip().casefold() != user.customer.name.casefold():
        raise HTTPException(400, f"Nothing was erased. To close the account, type {user.customer.name}.")
    await host.customers.offboard(user.customer)
    context = {"customer": user.customer, "bill": await host.customers.bill(user.customer)}
    return templates.TemplateResponse(request, "closed.html", context)

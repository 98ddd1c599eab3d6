"""What the routes share: the application's state, the signed-in user, and the templates."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from fastapi import Cookie, Depends, HTTPException, Request
from fastapi.templating import Jinja2Templates

from deputize_client import AsyncDeputize

from .customers import Customers, User

templates = Jinja2Templates(Path(__file__).with_name("templates"))  # It escapes all that goes into a page.


@dataclass
class Host:
    url: str
    deputize_url: str
    deputize: AsyncDeputize
    """Has an `act_as_only` key, which never leaves this server."""
    customers: Customers
    sessions: dict[str, str] = field(default_factory=dict)
    """The user's id, by the secret in their cookie."""

    def acting_for(self, user: User) -> AsyncDeputize:
        return self.deputize.user(user.id, team=user.customer.id)


async def _host(request: Request) -> Host:
    host: Host = request.app.state.host
    return host


HostDep = Annotated[Host, Depends(_host)]


async def _visitor(host: HostDep, compass_session: Annotated[str, Cookie()] = "") -> User | None:
    return host.customers.users.get(host.sessions.get(compass_session, ""))


Visitor = Annotated[User | None, Depends(_visitor)]


async def _signed_in(user: Visitor) -> User:
    if user is None:
        raise HTTPException(303, headers={"Location": "/sign-in"})
    return user


SignedIn = Annotated[User, Depends(_signed_in)]


async def _client(host: HostDep, user: SignedIn) -> AsyncDeputize:
    return host.acting_for(user)


UserClient = Annotated[AsyncDeputize, Depends(_client)]
"""Acts for whoever is signed in, so Deputize refuses any id in a form or a path that is someone else's."""

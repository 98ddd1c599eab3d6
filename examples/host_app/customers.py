"""The application's own customers and users, and how Deputize is told of them."""

from dataclasses import dataclass
from datetime import UTC, datetime

from deputize_client import AsyncDeputize
from deputize_client.types import UsageReport

SERVER = "tracker"
WRITES = ("create_issue", "add_comment", "close_issue")


@dataclass(frozen=True)
class Customer:
    id: str
    name: str
    manager_approves: bool
    """Otherwise each user approves their own writes, which is Deputize's default."""


@dataclass(frozen=True)
class User:
    id: str
    name: str
    email: str
    customer: Customer
    is_manager: bool = False


ACME = Customer("acme", "Acme", manager_approves=True)
GLOBEX = Customer("globex", "Globex", manager_approves=False)
SAMPLE_USERS = (
    User("ada", "Ada", "ada@acme.example", ACME),
    User("morgan", "Morgan", "morgan@acme.example", ACME, is_manager=True),
    User("grace", "Grace", "grace@globex.example", GLOBEX, is_manager=True),
)


class Customers:
    """Stands in for your database. It alone holds the admin key."""

    def __init__(self, admin: AsyncDeputize) -> None:
        self._admin = admin
        self.users: dict[str, User] = {}

    async def onboard(self, customer: Customer) -> None:
        await self._admin.teams.create(team=customer.id)
        await self._admin.quotas.create(team=customer.id, metric="cost_usd", period="month", limit="50")
        if customer.manager_approves:
            for tool in WRITES:
                await self._admin.policies.create(
                    team=customer.id, server=SERVER, tool=tool, effect="ask", approver="team"
                )

    async def add_user(self, user: User) -> None:
        await self._admin.users.create(
            user=user.id, team=user.customer.id, email=user.email, role="approver" if user.is_manager else "member"
        )
        self.users[user.id] = user

    async def bill(self, customer: Customer) -> UsageReport:
        """This month so far, by user."""
        start = datetime.now(UTC).replace(day=1, hour=0, minute=0, second=0, microsecond=0)
        return await self._admin.usage.get(team=customer.id, from_=start, billed_to="deployment", group_by=["user"])

    async def offboard(self, customer: Customer) -> None:
        """Erases the customer's users and chats, and revokes their grants. The amounts on the bill stay."""
        await self._admin.teams.delete(customer.id)
        self.users = {id: user for id, user in self.users.items() if user.customer != customer}

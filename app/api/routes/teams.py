from fastapi import APIRouter, Response

from app.accounts import suspension, team_erasure
from app.api.admission import AdmittedRoute
from app.api.deps import Caller, Idempotent, ListQueryDep, ServicesDep
from app.auth import teams
from app.auth.schemas import TeamCreate, TeamPublic, TeamUpdate
from app.core.schemas import Page

router = APIRouter(prefix="/v1/teams", tags=["teams"], route_class=AdmittedRoute)


@router.post("", status_code=201)
async def create_team(services: ServicesDep, caller: Caller, body: TeamCreate, idempotent: Idempotent) -> TeamPublic:
    """A team is also made when it is first named. Only this makes an erased team's name usable again."""
    caller.require_admin()
    return await idempotent.once(TeamPublic, lambda: teams.create(services.db, caller, body.team))


@router.get("")
async def list_teams(services: ServicesDep, caller: Caller, list_query: ListQueryDep) -> Page[TeamPublic]:
    """A team's admin sees their own."""
    return await teams.list_all(services.db, caller, list_query)


@router.get("/{team:path}")
async def get_team(services: ServicesDep, caller: Caller, team: str) -> TeamPublic:
    """`team` is your own name for it, or our id."""
    return await teams.get(services.db, caller, team)


@router.patch("/{team:path}")
async def update_team(services: ServicesDep, caller: Caller, team: str, body: TeamUpdate) -> TeamPublic:
    """Suspends the team, or undoes that."""
    await suspension.change(services, caller, team, is_suspended=body.disabled)
    return await teams.get(services.db, caller, team)


@router.delete("/{team:path}", status_code=204, responses={202: {"description": "It goes on in the background."}})
async def erase_team(services: ServicesDep, caller: Caller, team: str) -> Response:
    """Erases the team's users and all that is the team's, for good. Usage amounts and the ledger stay."""
    return Response(status_code=204 if await team_erasure.erase(services, caller, team) else 202)

from fastapi import APIRouter

from app.api.admission import AdmittedRoute
from app.api.deps import Caller, ListQueryDep, ServicesDep
from app.core.schemas import Page
from app.gateway.oauth import clients

router = APIRouter(prefix="/v1/gateway/clients", tags=["gateway"], route_class=AdmittedRoute)


@router.get("")
async def list_gateway_clients(
    services: ServicesDep, caller: Caller, list_query: ListQueryDep
) -> Page[clients.GatewayClient]:
    """The MCP clients that have signed in with OAuth."""
    return await clients.list_grants(services.db, caller, list_query)


@router.delete("/{id}", status_code=204)
async def revoke_gateway_client(services: ServicesDep, caller: Caller, id: str) -> None:
    """Ends its tokens. It must be let in again."""
    await clients.revoke_grant(services.db, caller, id)

from fastapi import APIRouter

from app.api.deps import Caller, Paging, Rt
from app.core.shapes import Page
from app.gateway.oauth import grants

router = APIRouter(prefix="/v1/gateway/clients", tags=["gateway"])


@router.get("")
async def list_gateway_clients(rt: Rt, caller: Caller, paging: Paging) -> Page[grants.GatewayClient]:
    """The MCP clients that have signed in with OAuth."""
    return await grants.list_all(rt, caller, paging)


@router.delete("/{id}", status_code=204)
async def revoke_gateway_client(rt: Rt, caller: Caller, id: str) -> None:
    """Ends its tokens. It must be let in again."""
    await grants.revoke(rt, caller, id)

"""The gateway's part of the REST API."""

from typing import Annotated, Any, get_args

from fastapi import APIRouter

from app.auth.principal import Principal
from app.core.db.listing import Listing
from app.core.runtime import Runtime
from app.core.shapes import Page
from app.gateway.oauth import grants


def clients_router(rt: Runtime, caller_type: Any, paging_type: Any) -> APIRouter:
    """Takes the API's `Caller` and `Paging`, since one door may not import another."""
    router = APIRouter(prefix="/v1/gateway/clients", tags=["gateway"])
    who, which_page = get_args(caller_type)[1], get_args(paging_type)[1]

    @router.get("")
    async def list_gateway_clients(
        caller: Annotated[Principal, who], paging: Annotated[Listing, which_page]
    ) -> Page[grants.GatewayClient]:
        """The MCP clients that have signed in with OAuth."""
        return await grants.list_all(rt, caller, paging)

    @router.delete("/{id}", status_code=204)
    async def revoke_gateway_client(caller: Annotated[Principal, who], id: str) -> None:
        """Ends its tokens. It must be let in again."""
        await grants.revoke(rt, caller, id)

    return router

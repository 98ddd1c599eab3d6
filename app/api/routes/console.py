from fastapi import APIRouter
from pydantic import BaseModel, Field

from app.api.admission import AdmittedRoute
from app.api.deps import Caller, ServicesDep
from app.model_keys import service as model_keys

router = APIRouter(prefix="/v1", tags=["console"], route_class=AdmittedRoute)


class Info(BaseModel):
    app_name: str
    public_url: str
    listed_servers_only: bool = Field(description="Whether users are refused a URL of their own.")
    default_model: str | None
    scripted: bool = Field(description="Whether the default model is the demo's script.")
    sample_server_url: str | None = Field(description="The demo's MCP server.")


@router.get("/info")
async def get_info(services: ServicesDep, caller: Caller) -> Info:
    team_id = caller.team.id if caller.team else None
    team_keys = await services.db.read(lambda session: model_keys.providers_of(session, team_id))
    demo, model = services.demo, services.providers.default_for(team_keys)
    return Info(
        app_name=services.settings.app_name,
        public_url=services.settings.public_url,
        listed_servers_only=services.settings.listed_servers_only,
        default_model=model,
        scripted=model is not None and model == demo.scripted_model,
        sample_server_url=demo.sample_server_url,
    )

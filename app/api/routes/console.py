from fastapi import APIRouter
from pydantic import BaseModel, Field

from app.api.deps import Caller, Rt
from app.core.runtime import Runtime
from app.runs.providers import Providers

router = APIRouter(prefix="/v1", tags=["console"])


class Demo:
    """Filled in by `deputize demo`."""

    def __init__(self, rt: Runtime) -> None:
        self.sample_server_url: str | None = None
        self.scripted_model: str | None = None


class Info(BaseModel):
    app_name: str
    public_url: str
    default_model: str | None
    scripted: bool = Field(description="Whether the default model is the demo's script.")
    sample_server_url: str | None = Field(description="The demo's MCP server.")


@router.get("/info")
async def get_info(rt: Rt, caller: Caller) -> Info:
    demo, model = rt.shared(Demo), rt.shared(Providers).default
    return Info(
        app_name=rt.settings.app_name,
        public_url=rt.settings.public_url,
        default_model=model,
        scripted=model is not None and model == demo.scripted_model,
        sample_server_url=demo.sample_server_url,
    )

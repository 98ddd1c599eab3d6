from pydantic import BaseModel, ConfigDict


class ListedServer(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    url: str

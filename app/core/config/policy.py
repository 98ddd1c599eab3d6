from pydantic import BaseModel, ConfigDict


class PolicyConfig(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class HooksConfig(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

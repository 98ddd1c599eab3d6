from typing import Literal

from pydantic import BaseModel, Field

Origin = Literal["user", "result", "new"]


class AddressOrigin(BaseModel):
    value: str = Field(description="A web or mail address in the arguments, decoded. Show it as plain text.")
    origin: Origin = Field(
        description="`user`: a person or the operator named it, or its host. `result`: a call's result held it. "
        "`new`: neither, so the model made it up."
    )
    call_id: str | None = Field(default=None, description="For `result`: the call.")

"""The `[policy]` and `[hooks]` sections. docs/policy.md describes each key."""

import base64
import binascii
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, model_validator

_Name = Annotated[str, Field(min_length=1)]
_SHORTEST_SECRET = 16


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class ToolOptions(_Section):
    server: _Name
    tool: _Name = "*"
    retryable: bool | None = None
    timeout_seconds: float | None = Field(None, gt=0, le=86_400)


class PolicyConfig(_Section):
    default: Literal["ask", "deny"] = "ask"
    distrust_read_only: tuple[_Name, ...] = ()
    tools: tuple[ToolOptions, ...] = ()


class HookConfig(_Section):
    python: str | None = Field(None, pattern=r"^[\w.]+:[\w.]+$")
    url: str | None = Field(None, repr=False)
    secret: str | None = Field(None, repr=False)
    secret_env: str | None = None
    tool: _Name = "*"
    timeout_seconds: float = Field(5, gt=0, le=300)

    @property
    def key(self) -> bytes:
        return base64.b64decode((self.secret or "").removeprefix("whsec_").rstrip("=") + "==")

    @model_validator(mode="before")
    @classmethod
    def _read_secret(cls, given: Any, info: ValidationInfo) -> Any:
        if not isinstance(given, dict) or not isinstance(name := given.get("secret_env"), str):
            return given
        if "secret" in given:
            raise ValueError("give `secret` or `secret_env`, not both")
        if not (secret := (info.context or {}).get("environ", {}).get(name, "").strip()):
            raise ValueError(f"`secret_env` names {name}, which is not set")
        return given | {"secret": secret}

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if (self.python is None) == (self.url is None):
            raise ValueError('give either `python = "module:function"` or `url`')
        if (self.url is None) != (self.secret is None):
            raise ValueError("a hook with a `url` needs `secret` or `secret_env`, and no other takes one")
        try:
            is_weak = self.url is not None and len(self.key) < _SHORTEST_SECRET
        except (binascii.Error, ValueError):
            is_weak = True
        if is_weak:
            raise ValueError(
                f"the secret needs {_SHORTEST_SECRET} or more bytes in base64; make one with `openssl rand -base64 32`"
            )
        return self


class HooksConfig(_Section):
    before_tool: tuple[HookConfig, ...] = ()
    after_tool: tuple[HookConfig, ...] = ()

import tomllib
from collections.abc import Mapping
from pathlib import Path

from pydantic import BaseModel, ConfigDict, ValidationError

from app.core.config.context import ContextConfig, SkillsConfig, WorkspaceConfig
from app.core.config.policy import HooksConfig, PolicyConfig
from app.core.config.prices import Price
from app.core.config.servers import ListedServer
from app.core.config.sign_in import SignInConfig
from app.core.errors import SetupError
from app.core.textfiles import read_text


class Config(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    servers: dict[str, ListedServer] = {}
    prices: dict[str, Price] = {}
    policy: PolicyConfig = PolicyConfig()
    hooks: HooksConfig = HooksConfig()
    sign_in: SignInConfig = SignInConfig()
    context: ContextConfig = ContextConfig()
    skills: SkillsConfig = SkillsConfig()
    workspace: WorkspaceConfig = WorkspaceConfig()


def load_config(path: Path | None, environ: Mapping[str, str]) -> Config:
    if path is None:
        return Config()
    try:
        return Config.model_validate(
            tomllib.loads(read_text(path)), context={"environ": environ, "folder": path.parent}
        )
    except OSError as error:
        raise SetupError(f"DEPUTIZE_CONFIG names {path}, which cannot be read: {error.strerror}.") from None
    except tomllib.TOMLDecodeError as error:
        raise SetupError(f"DEPUTIZE_CONFIG: {path} is not valid TOML: {error}.") from None
    except ValidationError as error:
        faults = [f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors()]
        raise SetupError(f"DEPUTIZE_CONFIG: fix these in {path}:\n  " + "\n  ".join(faults)) from None

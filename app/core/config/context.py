"""The `[context]`, `[skills]` and `[workspace]` sections. docs/context.md describes each key."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationInfo

_MIB = 1024 * 1024


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class TransformConfig(_Section):
    python: str = Field(pattern=r"^[\w.]+:[\w.]+$")
    timeout_seconds: float = Field(default=5, gt=0, le=300)


class ContextConfig(_Section):
    default_window: int = Field(default=128_000, ge=1_000)
    transforms: tuple[TransformConfig, ...] = ()


def _beside_the_file(folder: Path, info: ValidationInfo) -> Path:
    base: Path = (info.context or {}).get("folder", Path())
    return (base / folder.expanduser()).absolute()


class SkillsConfig(_Section):
    folders: tuple[Annotated[Path, AfterValidator(_beside_the_file)], ...] = ()


class WorkspaceConfig(_Section):
    max_files: int = Field(default=1_000, ge=1)
    max_file_bytes: int = Field(default=4 * _MIB, ge=1)
    max_total_bytes: int = Field(default=64 * _MIB, ge=1)

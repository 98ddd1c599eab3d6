from dataclasses import dataclass

from app.catalog.service import Catalog
from app.connections.deps import ConnectionServices
from app.core.config import ToolConfig
from app.policy.hooks import Hooks


@dataclass(frozen=True)
class PolicyOptions:
    """The config file's [policy], with each server under the name that rules use."""

    distrusted: set[str]
    trusted_hosts: list[str]
    tools: list[tuple[str, ToolConfig]]


@dataclass(frozen=True)
class PolicyServices(ConnectionServices):
    catalog: Catalog
    hooks: Hooks
    policy_options: PolicyOptions

"""The operator's TOML file, which DEPUTIZE_CONFIG names: its sections, and how it is loaded."""

import base64
import binascii
import re
import tomllib
from collections.abc import Mapping
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    Strict,
    StringConstraints,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from app.core.api_config import Declared, KeyParameter, is_document, is_url
from app.core.errors import SetupError
from app.core.schemas import Label
from app.core.settings import MIB
from app.core.textfiles import read_text

_REFERENCE = re.compile(r"\$(\$?)\{([A-Za-z_][A-Za-z0-9_]*)\}")
_FLOW_PARAMS = {"response_type", "client_id", "redirect_uri", "scope", "state", "resource"}
_SECRET_PARAMS = {"grant_type", "code", "code_challenge", "code_challenge_method", "code_verifier", "refresh_token"}
# These would let a user move a stdio server's private folder, or choose the code that it runs.
_RESERVED_VARIABLES = re.compile(
    r"HOME|PWD|TMPDIR|TMP|TEMP|PATH|BASH_ENV|NODE_(OPTIONS|PATH)|PYTHON(PATH|HOME)|(XDG|LD|DYLD|NPM_CONFIG|UV|PIP)_.*"
)
_MIN_SECRET_BYTES = 16
_API_FIELDS = ("operations", "key_header", "key_query", "check_operation")


def _expand_variables(text: str, info: ValidationInfo) -> str:
    """`${NAME}` keeps secrets out of the file. Only `load_config` gives the variables, so no other text expands."""
    if (environ := (info.context or {}).get("environ")) is None:
        return text

    def value(reference: re.Match[str]) -> str:
        if reference[1]:
            return reference[0][1:]
        if not environ.get(reference[2]):
            raise ValueError(f"the variable {reference[2]} is not set. Set it in the environment or in .env")
        return str(environ[reference[2]])

    return _REFERENCE.sub(value, text)


def _url_with(*schemes: str) -> AfterValidator:
    def check(url: str) -> str:
        parts = urlsplit(url.strip())
        if parts.scheme not in schemes or not parts.hostname or parts.port == 0 or "@" in parts.netloc:
            raise ValueError(f"must be a URL that starts with {schemes[0]}:// and holds no user name or password")
        return url.strip()

    return AfterValidator(check)


def _refuse_reserved_params(params: dict[str, str]) -> dict[str, str]:
    if taken := sorted(params.keys() & (_FLOW_PARAMS | _SECRET_PARAMS)):
        raise ValueError(f"cannot hold {', '.join(taken)}. Scopes, the client and the resource have their own fields")
    return params


_ExpandedText = Annotated[str, AfterValidator(_expand_variables)]
_WebUrl = Annotated[_ExpandedText, _url_with("https", "http")]
_Params = Annotated[dict[str, _ExpandedText], AfterValidator(_refuse_reserved_params)]
_VariableName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
_SpaceSeparated = Annotated[
    tuple[str, ...], BeforeValidator(lambda value: value.split() if isinstance(value, str) else value)
]
_Scope = Literal["tools", "runs", "runs:read", "connections", "usage", "approvals"]
_Slug = Annotated[str, StringConstraints(pattern=r"^[a-z0-9][a-z0-9_-]{0,39}$")]
_Domain = Annotated[str, StringConstraints(to_lower=True, pattern=r"^(\*|[^@*\s]+)$")]
_Name = Annotated[str, Field(min_length=1)]
Operations = Annotated[
    tuple[Label, ...], BeforeValidator(lambda one: [one] if isinstance(one, str) else one), Field(min_length=1)
]


AuthKind = Literal["auto", "oauth", "client_credentials", "bearer", "basic", "headers", "none"]
AuthMethod = Literal["client_secret_basic", "client_secret_post", "private_key_jwt", "none"]
# Only signatures that a public key checks: with a shared secret, whoever can check a token can also make one.
Algorithm = Literal["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "Ed25519"]
ModelApi = Literal["anthropic", "openai", "openai-chat", "google", "azure", "bedrock", "vertex"]
Region = Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^[a-z][a-z0-9-]{0,38}[a-z0-9]$")]
UsdPerMillion = Annotated[Decimal, Field(ge=0, le=1_000_000)]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Variable(_Section):
    """An environment variable of a stdio server, whose value each user gives."""

    description: str | None = None
    required: bool = True


class OAuthOptions(_Section):
    """OAuth settings for one server's provider. The defaults follow the specifications strictly."""

    client_id: _ExpandedText | None = None
    client_secret: _ExpandedText | None = Field(default=None, repr=False)
    private_key: _ExpandedText | None = Field(default=None, repr=False)
    key_id: str | None = None
    signing_algorithm: str | None = None
    token_endpoint_auth_method: AuthMethod | None = None
    registration: Literal["auto", "metadata_document", "dynamic"] = "auto"
    registration_params: dict[str, Any] = Field(default={}, repr=False)

    scopes: _SpaceSeparated | None = None
    authorization_params: _Params = {}
    token_params: _Params = Field(default={}, repr=False)

    issuer: _WebUrl | None = None
    authorization_endpoint: _WebUrl | None = None
    token_endpoint: _WebUrl | None = None
    revocation_endpoint: _WebUrl | None = None
    resource: _ExpandedText | None = None
    send_resource: bool = True
    assume_pkce: bool = False
    accept_issuer: _ExpandedText | None = None

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        if (self.client_secret or self.private_key) and not self.client_id:
            raise ValueError("a client_secret or a private_key needs a client_id")
        if self.client_secret and self.private_key:
            raise ValueError("give a client_secret or a private_key, not both")
        if self.token_endpoint and not (self.issuer and self.client_id):
            raise ValueError("a token_endpoint needs an issuer and a client_id")
        if (self.authorization_endpoint or self.revocation_endpoint) and not self.token_endpoint:
            raise ValueError("endpoints replace the provider's metadata, so give the token_endpoint too")
        return self


class RemoteServer(OAuthOptions):
    """The fields of a listed server that the file and the API share. docs/servers.md describes each."""

    title: str | None = None
    description: str | None = None

    url: Annotated[_ExpandedText, _url_with("https", "http", "wss", "ws")] | None = Field(default=None, repr=False)
    auth: AuthKind = "auto"
    headers: dict[str, _ExpandedText] = Field(default={}, repr=False)
    teams: tuple[Label, ...] | None = Field(default=None, description="The teams that may use it. Null for everyone.")

    openapi: str | dict[str, Any] | None = Field(
        default=None, repr=False, description="For a REST API: the URL of its OpenAPI document, or the document."
    )
    operations: Operations | None = Field(default=None, description="Patterns over operation ids and tags.")
    key_header: Annotated[str, StringConstraints(pattern=r"^[!#$%&'*+.^_`|~0-9A-Za-z-]{1,128}$")] | None = None
    key_query: Label | None = None
    check_operation: Label | None = Field(default=None, description="A GET with no arguments, to test credentials.")

    @model_validator(mode="after")
    def _require_client(self) -> Self:
        if self.auth == "client_credentials" and not (self.client_secret or self.private_key):
            raise ValueError("client_credentials needs a client_id, and a client_secret or a private_key")
        return self


class ListedServer(RemoteServer):
    """An entry of `[servers]`. Only the file can give the fields that start a process."""

    command: Annotated[
        tuple[_ExpandedText, ...], BeforeValidator(lambda one: [one] if isinstance(one, str) else one)
    ] = ()
    args: tuple[_ExpandedText, ...] = ()
    cwd: _ExpandedText | None = None
    env: dict[_VariableName, _ExpandedText] = Field(default={}, repr=False)
    variables: Annotated[
        dict[_VariableName, Variable],
        BeforeValidator(lambda names: {str(name): {} for name in names} if isinstance(names, list) else names),
    ] = {}
    openapi: str | dict[str, Any] | Annotated[Path, Strict()] | None = Field(default=None, repr=False)  # type: ignore[assignment]
    declared: Declared | None = None
    """Nobody sets it by hand. Until a REST API in the file has it, its `url` may be missing too."""

    @property
    def api_keys(self) -> tuple[KeyParameter, ...]:
        """Where a REST API takes its keys."""
        if name := self.key_header or self.key_query:
            return (KeyParameter(name=name, location="header" if self.key_header else "query"),)
        return self.declared.api_keys if self.declared else ()

    @property
    def is_open(self) -> bool:
        """Whether nothing says that it takes credentials, so that its URL may be all that a caller needs."""
        is_declared = self.auth == "auto" and (self.api_keys or (self.declared and self.declared.has_sign_in))
        return self.auth in ("auto", "none") and not (self.headers or self.client_id or is_declared)

    @field_validator("openapi")
    @classmethod
    def _read_url_or_file(cls, given: Any, info: ValidationInfo) -> Any:
        if not (info.context and isinstance(given, str)) or is_document(given):
            return given
        if is_url(given := _expand_variables(given, info)):
            return given.strip()
        if not (file := _relative_to_config_file(Path(given), info)).is_file():
            raise ValueError(f"{file} is not a file. Give the OpenAPI document's URL, its file, or its text")
        return file

    @field_validator("declared")
    @classmethod
    def _refuse_in_file(cls, given: Declared | None, info: ValidationInfo) -> Declared | None:
        if info.context:
            raise ValueError("is not a field of a server. Leave it out")
        return given

    @model_validator(mode="after")
    def _check_api_fields(self) -> Self:
        if self.openapi is None and (misplaced := [name for name in _API_FIELDS if getattr(self, name)]):
            raise ValueError(f"only a REST API can have {', '.join(misplaced)}. Give its document in openapi")
        if self.openapi and (self.url or "").lower().startswith("ws"):
            raise ValueError("a REST API's url must start with https://")
        if self.key_header and self.key_query:
            raise ValueError("give key_header or key_query, not both")
        return self

    @model_validator(mode="after")
    def _require_url_or_command(self) -> Self:
        if bool(self.url or self.openapi) == bool(self.command):
            raise ValueError("give a url or a command, and not both. A REST API has openapi")
        remote, local = {"auth", "headers", *OAuthOptions.model_fields}, {"args", "cwd", "env", "variables"}
        if misplaced := sorted(self.model_fields_set & (remote if self.command else local)):
            kind = "command" if self.command else "url"
            raise ValueError(f"a server with a {kind} cannot have {', '.join(misplaced)}")
        if both := sorted(self.env.keys() & self.variables.keys()):
            raise ValueError(f"{', '.join(both)} is in both env and variables. Keep one")
        if reserved := [name for name in self.variables if _RESERVED_VARIABLES.fullmatch(name.upper())]:
            raise ValueError(
                f"{', '.join(reserved)} cannot be in variables, since users would choose the server's folders or code. "
                "Set it in env"
            )
        return self


class OpenIdProvider(_Section):
    """An OpenID Connect provider for signing in to the console."""

    title: str | None = None
    issuer: _WebUrl
    client_id: _ExpandedText
    client_secret: _ExpandedText | None = Field(default=None, repr=False)
    token_endpoint_auth_method: Literal["client_secret_basic", "client_secret_post"] = "client_secret_basic"
    scopes: _SpaceSeparated = ("openid", "email")
    admit_domains: tuple[_Domain, ...] = ()
    trust_email: bool = False
    team: Label | None = None

    @model_validator(mode="after")
    def _require_openid_scope(self) -> Self:
        if "openid" not in self.scopes:
            raise ValueError("scopes must include openid")
        return self


class JwtIssuer(_Section):
    """The host application's own issuer, whose JWTs authenticate its users."""

    issuer: Annotated[_ExpandedText, Field(min_length=1)]
    audience: Annotated[_ExpandedText, Field(min_length=1)]
    jwks_url: _WebUrl
    algorithms: tuple[Algorithm, ...] = Field(default=("RS256", "ES256"), min_length=1)
    user_claim: str = "sub"
    team_claim: str | None = None
    scopes_claim: str | None = None
    scopes: tuple[_Scope, ...] = ("tools", "runs", "connections", "usage")


class SignInConfig(_Section):
    """`[sign_in]`. docs/sign-in.md describes each field."""

    passwords: bool = True
    openid: dict[_Slug, OpenIdProvider] = {}
    jwt: tuple[JwtIssuer, ...] = ()

    @model_validator(mode="after")
    def _require_distinct_issuers(self) -> Self:
        if len({entry.issuer for entry in self.jwt}) < len(self.jwt):
            raise ValueError("two jwt entries name one issuer. Keep one")
        return self


class ToolConfig(_Section):
    server: _Name
    tool: _Name = "*"
    retryable: bool | None = None
    timeout_seconds: float | None = Field(None, gt=0, le=86_400)


class PolicyConfig(_Section):
    """`[policy]`. docs/policy.md describes each field."""

    default: Literal["ask", "deny"] = "ask"
    distrust_read_only: tuple[_Name, ...] = ()
    trusted_hosts: tuple[_Name, ...] = ()
    tools: tuple[ToolConfig, ...] = ()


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
    def _require_python_or_url(self) -> Self:
        if (self.python is None) == (self.url is None):
            raise ValueError('give either `python = "module:function"` or `url`')
        if (self.url is None) != (self.secret is None):
            raise ValueError("a hook with a `url` needs `secret` or `secret_env`, and no other takes one")
        try:
            is_weak = self.url is not None and len(self.key) < _MIN_SECRET_BYTES
        except (binascii.Error, ValueError):
            is_weak = True
        if is_weak:
            raise ValueError(
                f"the secret needs {_MIN_SECRET_BYTES} or more bytes in base64; make one with `openssl rand -base64 32`"
            )
        return self


class HooksConfig(_Section):
    """`[hooks]`. docs/hooks.md describes each field."""

    before_tool: tuple[HookConfig, ...] = ()
    after_tool: tuple[HookConfig, ...] = ()


class TransformConfig(_Section):
    python: str = Field(pattern=r"^[\w.]+:[\w.]+$")
    timeout_seconds: float = Field(default=5, gt=0, le=300)


class ContextConfig(_Section):
    """`[context]`. docs/context.md describes it, `[skills]` and `[workspace]`."""

    default_window: int = Field(default=128_000, ge=1_000)
    transforms: tuple[TransformConfig, ...] = ()


def _relative_to_config_file(folder: Path, info: ValidationInfo) -> Path:
    base: Path = (info.context or {}).get("folder", Path())
    return (base / folder.expanduser()).absolute()


class SkillsConfig(_Section):
    folders: tuple[Annotated[Path, AfterValidator(_relative_to_config_file)], ...] = ()
    max_total_bytes: int = Field(default=128 * MIB, ge=1)


class WorkspaceConfig(_Section):
    max_files: int = Field(default=1_000, ge=1)
    max_file_bytes: int = Field(default=4 * MIB, ge=1)
    max_total_bytes: int = Field(default=64 * MIB, ge=1)


class Price(_Section):
    """A model's price in USD for a million tokens. A missing cache price is the input price."""

    input: UsdPerMillion
    output: UsdPerMillion
    cache_read: UsdPerMillion | None = None
    cache_write: UsdPerMillion | None = None
    context_window: int | None = Field(default=None, ge=1)


class ProviderConfig(_Section):
    """An entry of `[providers]`. docs/models.md describes each field."""

    api: ModelApi | None = None
    base_url: _WebUrl | None = Field(default=None, repr=False)
    api_key: _ExpandedText | None = Field(default=None, repr=False)
    headers: dict[str, _ExpandedText] = Field(default={}, repr=False)
    region: Region | None = None
    project: _ExpandedText | None = None
    models: dict[_Name, _Name] = {}


def _check_providers(providers: dict[str, ProviderConfig]) -> dict[str, ProviderConfig]:
    for name, provider in providers.items():
        is_built_in = name in get_args(ModelApi)
        api = name if is_built_in else provider.api or "openai-chat"
        if provider.api not in (None, api):
            raise ValueError(f"{name} is built in, so its `api` is fixed. Give your provider another name")
        if not (is_built_in or provider.base_url or api in ("bedrock", "vertex")):
            raise ValueError(f"{name} needs a `base_url`. The built-in providers are {', '.join(get_args(ModelApi))}")
        if (provider.region and api not in ("bedrock", "vertex")) or (provider.project and api != "vertex"):
            raise ValueError(f"{name} cannot have that: `region` is for Bedrock and Vertex, and `project` for Vertex")
    return providers


class Config(_Section):
    servers: dict[str, ListedServer] = {}
    providers: Annotated[dict[_Slug, ProviderConfig], AfterValidator(_check_providers)] = {}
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

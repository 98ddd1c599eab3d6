"""Which providers exist, and how the operator's variables and file, or a team's own key, say to reach them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.util import find_spec
from types import MappingProxyType
from urllib.parse import urlsplit

from app.core.config import ModelApi, ProviderConfig
from app.core.errors import Invalid
from app.llm.keys import is_json, service_account


@dataclass(frozen=True)
class ModelProvider:
    name: str
    api: ModelApi
    key_variables: tuple[str, ...]
    url_variable: str
    default_url: str = ""
    default_model: str | None = None
    model_pattern: str = r"[!-~]{1,200}"
    header_variables: Mapping[str, str] = field(default_factory=dict)
    region_variables: tuple[str, ...] = ()

    @property
    def is_cloud(self) -> bool:
        return self.api in ("azure", "bedrock", "vertex")


_OPENAI = ModelProvider(
    "openai",
    "openai",
    ("OPENAI_API_KEY",),
    "OPENAI_BASE_URL",
    "https://api.openai.com/v1",
    "gpt-6.1-terra",
    header_variables={"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"},
)
# Google and Amazon take the model in the URL's path, and users choose the model.
_PATH_SEGMENT = r"[A-Za-z0-9](?!.*\.\.)[A-Za-z0-9._@-]{0,199}"
BUILT_IN = {
    provider.name: provider
    for provider in (
        ModelProvider(
            "anthropic",
            "anthropic",
            ("ANTHROPIC_API_KEY",),
            "ANTHROPIC_BASE_URL",
            "https://api.anthropic.com",
            "claude-sonnet-5-5",
        ),
        _OPENAI,
        replace(_OPENAI, name="openai-chat", api="openai-chat", default_model=None),
        ModelProvider(
            "google",
            "google",
            ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
            "GOOGLE_GEMINI_BASE_URL",
            "https://generativelanguage.googleapis.com",
            "gemini-3.8-flash",
            model_pattern=f"(models/|tunedModels/)?{_PATH_SEGMENT}",
        ),
        ModelProvider("azure", "azure", ("AZURE_OPENAI_API_KEY",), "AZURE_OPENAI_ENDPOINT"),
        ModelProvider(
            "bedrock",
            "bedrock",
            ("AWS_BEARER_TOKEN_BEDROCK",),
            "AWS_ENDPOINT_URL_BEDROCK_RUNTIME",
            model_pattern=r"[A-Za-z0-9](?!.*\.\.)[A-Za-z0-9._:/-]{0,199}",
            region_variables=("AWS_REGION", "AWS_DEFAULT_REGION"),
        ),
        ModelProvider(
            "vertex",
            "vertex",
            (),
            "GOOGLE_VERTEX_BASE_URL",
            model_pattern=_PATH_SEGMENT,
            region_variables=("GOOGLE_CLOUD_LOCATION",),
        ),
    )
}
_AWS_VARIABLES = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
_GOOGLE_FILE = "GOOGLE_APPLICATION_CREDENTIALS"
_OTHER_CREDENTIALS = {"bedrock": (" and ".join(_AWS_VARIABLES[:2]),), "vertex": (_GOOGLE_FILE,)}
_NO_SECTION = ProviderConfig()


@dataclass(frozen=True)
class TeamKey:
    """A team's own key for one provider, unsealed."""

    api_key: str = field(repr=False)
    base_url: str = field(repr=False)
    region: str
    version: str
    """Differs each time that the key is saved."""


@dataclass(frozen=True)
class Endpoint:
    """A provider's address and the credentials for it. Equal endpoints share an SDK client."""

    provider: str
    api: ModelApi
    url: str = field(repr=False)
    key: str = field(repr=False)
    """If a cloud has neither this nor `credentials_file`, its SDK looks for the machine's own credentials."""
    headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    region: str = ""
    project: str = ""
    credentials_file: str = ""
    team_key_version: str | None = None
    key_setting: str = ""
    url_setting: str = ""
    """These two say, for an error message, where the key and the address are set."""

    @property
    def is_teams(self) -> bool:
        return self.team_key_version is not None

    @property
    def account(self) -> str:
        """Names the writer of signed or encrypted thinking, which another account at the provider would refuse."""
        return f"{self.provider}@{self.team_key_version}" if self.is_teams else self.provider


@dataclass(frozen=True)
class ModelTarget:
    """A model, with all that is needed to reach it."""

    endpoint: Endpoint
    model_id: str
    base_model: str
    """The model that `model_id` is a deployment of, or else `model_id`."""

    @property
    def model(self) -> str:
        return f"{self.endpoint.provider}:{self.model_id}"

    @property
    def host(self) -> str:
        return urlsplit(self.endpoint.url).netloc.rpartition("@")[2]

    @property
    def format(self) -> str:
        """The format of requests and replies: `anthropic`, `openai`, `openai-chat`, `google` or `bedrock`."""
        if self.endpoint.api == "vertex":
            return "anthropic" if self.base_model.startswith("claude") else "google"
        return "openai" if self.endpoint.api == "azure" else self.endpoint.api


class ProviderDirectory:
    """The built-in providers, and those that the operator's file names."""

    def __init__(self, environ: Mapping[str, str], sections: Mapping[str, ProviderConfig] = MappingProxyType({})):
        self._environ = environ
        self.sections = sections
        self.providers = BUILT_IN | {
            name: _named(name, section) for name, section in sections.items() if name not in BUILT_IN
        }
        self._endpoints: dict[str, Endpoint] = {}

    def split(self, model: str) -> tuple[ModelProvider, str]:
        prefix, _, model_id = model.partition(":")
        provider = self.providers.get(prefix)
        if provider is None or not re.fullmatch(provider.model_pattern, model_id):
            raise Invalid(
                "unknown_model",
                f"{model[:100]!r} is not a model name. Write PROVIDER:ID, such as anthropic:claude-sonnet-5-5. "
                f"The providers are {', '.join(self.providers)}.",
            )
        return provider, model_id

    def resolve(self, model: str, team_key: TeamKey | None = None) -> ModelTarget:
        provider, model_id = self.split(model)
        endpoint = team_endpoint(provider, team_key) if team_key else self.endpoint(provider)
        target = ModelTarget(endpoint, model_id, self.section(provider).models.get(model_id, model_id))
        if provider.api == "vertex" and target.format == "anthropic" and not endpoint.project:
            raise Invalid("provider_key_missing", f"{model} needs a service account. An API key reaches only Gemini.")
        return target

    def section(self, provider: ModelProvider) -> ProviderConfig:
        return self.sections.get(provider.name, _NO_SECTION)

    def endpoint(self, provider: ModelProvider) -> Endpoint:
        """The operator's. Raises `Invalid` unless it is set up."""
        if provider.name not in self._endpoints:
            self._endpoints[provider.name] = self._read_endpoint(provider)
        return self._endpoints[provider.name]

    def key(self, provider: ModelProvider) -> str:
        key = self.section(provider).api_key or self._variable(*provider.key_variables)
        if not key and provider.name == "bedrock" and all(map(self._variable, _AWS_VARIABLES[:2])):
            return ":".join(filter(None, map(self._variable, _AWS_VARIABLES)))
        return key.strip()

    def is_set_up(self, provider: ModelProvider) -> bool:
        try:
            self.endpoint(provider)
        except Invalid:
            return False
        return True

    def is_wanted(self, provider: ModelProvider) -> bool:
        """Whether the operator has set anything that is meant for this provider alone."""
        return provider.name in self.sections or bool(self._variable(*provider.key_variables, provider.url_variable))

    def _read_endpoint(self, provider: ModelProvider) -> Endpoint:
        section, key, name = self.section(provider), self.key(provider), provider.name
        place = f"[providers.{name}]"
        variables = " or ".join((*provider.key_variables, *_OTHER_CREDENTIALS.get(name, ())))
        key_setting = f"`api_key` in {place}" if section.api_key or not variables else variables
        url_setting = provider.url_variable if name in BUILT_IN and not section.base_url else f"`base_url` in {place}"
        url = section.base_url or self._variable(provider.url_variable)
        file = self._variable(_GOOGLE_FILE) if provider.api == "vertex" and not key else ""
        needs_no_key = name in self.sections if provider.is_cloud else url and name not in _NEED_A_KEY
        if not (key or file or needs_no_key):
            raise _no_key(provider, key_setting)
        if not (re.fullmatch("[ -~]*", key) or (provider.api == "vertex" and is_json(key))):
            raise Invalid(
                "provider_key_missing",
                f"{key_setting} holds a character that no key has. Copy the key again, and restart the service.",
            )
        region = section.region or self._variable(*provider.region_variables)
        if provider.api == "bedrock" and not region:
            raise _incomplete(name, f"a region. Set AWS_REGION, or `region` in {place}")
        if not (url := url or public_url(provider.api, region)):
            raise _incomplete(name, f"an address. Set {url_setting}")
        if not _is_http_url(url):
            raise Invalid(
                "provider_url_invalid",
                f"{url_setting} is not an http:// or https:// URL. Correct it, and restart the service.",
            )
        project = self._project(provider, key) if provider.api == "vertex" else ""
        require_installed(provider.api, has_key=bool(key))
        if provider.is_cloud and not (key or file):
            key_setting = "the machine's own cloud credentials"
        headers = {header: self._variable(variable) for header, variable in provider.header_variables.items()}
        return Endpoint(
            name,
            provider.api,
            base_of(provider.api, url) if provider.is_cloud or section.base_url else url,
            key,
            tuple((header, value) for header, value in (headers | section.headers).items() if value),
            region,
            project,
            file,
            key_setting=key_setting,
            url_setting=url_setting,
        )

    def _project(self, provider: ModelProvider, key: str) -> str:
        if key and not is_json(key):
            return ""  # An API key names its project itself.
        own = service_account(key).project_id if key else ""
        if project := self.section(provider).project or own or self._variable("GOOGLE_CLOUD_PROJECT"):
            return project
        raise _incomplete(
            provider.name, f"a project. Set GOOGLE_CLOUD_PROJECT, or `project` in [providers.{provider.name}]"
        )

    def _variable(self, *names: str) -> str:
        return next(filter(None, (self._environ.get(name, "").strip() for name in names)), "")


_NEED_A_KEY = ("anthropic", "openai", "google")


def _named(name: str, section: ProviderConfig) -> ModelProvider:
    """It reads no key from the environment, since that key is meant for another address."""
    like = BUILT_IN[section.api or "openai-chat"]
    return ModelProvider(
        name, like.api, (), "", model_pattern=like.model_pattern, region_variables=like.region_variables
    )


def team_endpoint(provider: ModelProvider, key: TeamKey) -> Endpoint:
    """Made of the team's values alone."""
    require_installed(provider.api, has_key=True)
    return Endpoint(
        provider.name,
        provider.api,
        key.base_url,
        key.api_key,
        region=key.region,
        project=service_account(key.api_key).project_id if is_json(key.api_key) else "",
        team_key_version=key.version,
        key_setting=f"the team's key for `{provider.name}`",
        url_setting="the `base_url` of the team's key",
    )


def public_url(api: ModelApi, region: str) -> str:
    """The maker's own address. Azure has none, since each resource has its own."""
    if api == "bedrock":
        return region and f"https://bedrock-runtime.{region}.amazonaws.com{'.cn' if region.startswith('cn-') else ''}"
    if api != "vertex":
        return BUILT_IN[api].default_url
    if region in ("", "global"):
        return "https://aiplatform.googleapis.com"
    return (
        f"https://aiplatform.{region}.rep.googleapis.com"
        if region in ("us", "eu")
        else (f"https://{region}-aiplatform.googleapis.com")
    )


_ADDED_BY_SDK = {
    "anthropic": r"/v1(/messages)?$",
    "openai": r"/(responses|chat/completions)$",
    "openai-chat": r"/(responses|chat/completions)$",
    "google": r"/v1(beta)?$",
    "vertex": r"/v1(beta1)?$",
    "azure": r"/openai(/(v1|deployments|responses)\b.*)?$",
}


def base_of(api: ModelApi, url: str) -> str:
    """The URL as the SDK takes it. People paste the whole address of a request, as a provider's portal shows it."""
    parts = urlsplit(url)
    path = re.sub(_ADDED_BY_SDK.get(api, "$"), "", parts.path.rstrip("/"))
    return (
        parts._replace(path=f"{path}/openai/v1", query="") if api == "azure" else parts._replace(path=path)
    ).geturl()


def require_installed(api: ModelApi, *, has_key: bool) -> None:
    module = "boto3" if api == "bedrock" else "azure.identity" if api == "azure" and not has_key else None
    if module and not _is_installed(module):
        raise Invalid(
            "provider_not_installed",
            f"This needs a package that is not installed. Run `pip install 'deputize[{api}]'` where the service runs.",
        )


@cache
def _is_installed(module: str) -> bool:
    return find_spec(module.partition(".")[0]) is not None and find_spec(module) is not None


def _no_key(provider: ModelProvider, key_setting: str) -> Invalid:
    other = ""
    if provider.api == "openai-chat":
        other = f" For a server that needs none, set {provider.url_variable}."
    elif provider.is_cloud:
        other = f" To use the machine's own credentials, add [providers.{provider.name}] to the operator's file."
    return Invalid(
        "provider_key_missing",
        f"`{provider.name}` needs a provider key. Set {key_setting} where the service runs, and restart it.{other}",
    )


def _incomplete(name: str, what: str) -> Invalid:
    return Invalid("provider_url_invalid", f"`{name}` needs {what}, and restart the service.")


def _is_http_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False

"""Settings, from the environment or `.env`, each with the prefix DEPUTIZE_."""

import base64
import binascii
import io
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

import platformdirs
from dotenv import dotenv_values
from pydantic import AfterValidator, BeforeValidator, Field, IPvAnyNetwork, ValidationError, model_validator
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

from app.core.errors import SetupError
from app.core.mail_addresses import MailSender, SmtpServer
from app.core.textfiles import read_text

PREFIX = "DEPUTIZE_"
SQLITE_FILE = "deputize.db"
MIB = 1024 * 1024


def _split(value: Any) -> Any:
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


def _url_with(*schemes: str) -> AfterValidator:
    def check(url: str) -> str:
        parts = urlsplit(url)
        needs_host = parts.scheme.startswith("http")
        if parts.scheme.partition("+")[0] not in schemes or (needs_host and not parts.hostname):
            raise ValueError("must be a URL that starts with " + " or ".join(f"{scheme}://" for scheme in schemes))
        try:
            # A PostgreSQL or Sentinel URL may list several hosts.
            hosts = [parts.netloc] if needs_host else parts.netloc.rpartition("@")[2].split(",")
            _ = [urlsplit(f"//{host}").port for host in hosts]
        except ValueError:
            raise ValueError("has a port that is not a number; percent-encode any / ? # in a password") from None
        return url

    return AfterValidator(check)


def _readable_by(parse: Callable[[str], object]) -> AfterValidator:
    return AfterValidator(lambda text: parse(text) and text)


def decode_key(text: str) -> bytes:
    try:
        key = base64.b64decode(text.replace("-", "+").replace("_", "/") + "=" * (-len(text) % 4), validate=True)
    except (binascii.Error, ValueError):
        key = b""
    if len(key) != 32:
        raise ValueError("each key must be 32 bytes in base64; make one with `openssl rand -base64 32`")
    return key


def _hex_color(text: str) -> str:
    digits = text.removeprefix("#").lower()
    if not re.fullmatch(r"([0-9a-f]{3}){1,2}", digits):
        raise ValueError("must be a colour in hexadecimal, such as #0a7d55")
    return "#" + (digits if len(digits) == 6 else "".join(digit * 2 for digit in digits))


def _plain_host(url: str) -> str:
    """The host goes into a Content-Security-Policy, which has no escapes."""
    if not re.fullmatch(r"[A-Za-z0-9.-]+(:[0-9]+)?", urlsplit(url).netloc):
        raise ValueError("must have a host of only letters, digits, dots and hyphens, and no user name")
    return url


_Commas = BeforeValidator(_split)
_WebUrl = Annotated[str, _url_with("https", "http")]
_BaseUrl = Annotated[_WebUrl, AfterValidator(lambda url: url.rstrip("/"))]
_Path = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]
_Key = Annotated[bytes, BeforeValidator(decode_key)]
_Seconds = Annotated[float, Field(gt=0, le=10 * 365 * 86_400)]
_Days = Annotated[float, Field(gt=0, le=36_500)]
_Count = Annotated[int, Field(ge=1)]


class Settings(BaseSettings):
    """docs/settings.md describes each. Use `load` to read them."""

    model_config = SettingsConfigDict(env_prefix=PREFIX, enable_decoding=False, validate_default=False)

    data_dir: _Path = Field(default_factory=lambda: platformdirs.user_data_path("deputize", appauthor=False))
    stdio_dir: _Path | None = None
    public_url: _BaseUrl = "http://127.0.0.1:8700"
    app_name: str = Field(default="Deputize", max_length=100)
    app_url: _WebUrl | None = None
    app_logo_url: Annotated[_WebUrl, AfterValidator(_plain_host)] | None = None
    app_color: Annotated[str, AfterValidator(_hex_color)] | None = None
    sign_in_url: _WebUrl | None = None
    database_url: Annotated[str, _url_with("postgresql", "postgres", "sqlite")] | None = Field(default=None, repr=False)
    redis_url: Annotated[str, _url_with("redis", "rediss", "valkey", "valkeys", "unix")] | None = Field(
        default=None, repr=False
    )
    encryption_keys: Annotated[list[_Key], _Commas] = Field(default=[], repr=False)
    admin_key: str | None = Field(default=None, min_length=24, repr=False)
    metrics_token: str | None = Field(default=None, min_length=24, repr=False)
    config: _Path | None = None
    directory: _Path | None = None
    default_model: str | None = None
    log_level: Annotated[Literal["debug", "info", "warning", "error"], BeforeValidator(str.lower)] = "info"

    allow_hosts: Annotated[list[str], _Commas] = []
    team_api_hosts: Annotated[list[str], _Commas] = []
    proxy_resolves_names: bool = False
    return_urls: Annotated[list[_WebUrl], _Commas] = []
    cors_origins: Annotated[list[_BaseUrl], _Commas] = []
    trusted_proxies: Annotated[list[IPvAnyNetwork], _Commas] = []
    require_team: bool = False
    listed_servers_only: bool = False
    client_metadata_url: Literal["off"] | Annotated[str, _url_with("https")] | None = None

    smtp_url: Annotated[str, _readable_by(SmtpServer.parse)] | None = Field(default=None, repr=False)
    mail_from: Annotated[str, _readable_by(MailSender.parse)] | None = None
    mail_delay_seconds: _Seconds = 15
    max_address_mails: _Count = 30
    max_team_mails: _Count = 2000
    notify_arguments: bool = False

    lease_seconds: _Seconds = 15
    max_stall_seconds: _Seconds = 120
    worker_capacity: _Count = 1300  # One team alone can use about four fifths, which must still be a thousand.
    retry_seconds: _Seconds = 1
    provider_wait_seconds: _Seconds = 1800
    approval_seconds: _Seconds = 7 * 86_400
    held_input_seconds: _Seconds = 300
    gateway_hold_seconds: _Seconds = 25
    gateway_keep_alive_seconds: _Seconds = 15
    gateway_session_events: _Count = 1024
    refresh_reuse_seconds: _Seconds = 3600
    refresh_margin_seconds: _Seconds = 60
    idle_refresh_seconds: _Seconds = 86_400
    recheck_seconds: _Seconds = 10
    relist_seconds: _Seconds = 300
    idle_client_seconds: _Seconds = 300
    event_retention_days: _Days | None = None
    result_retention_days: _Days | None = None
    session_retention_days: _Days | None = None
    purge_at_once_bytes: _Count = 16 * MIB
    purge_hour: Annotated[int, Field(ge=0, le=23)] = 3
    breaker_failures: _Count = 5
    breaker_seconds: _Seconds = 30
    webhook_timeout_seconds: _Seconds = 15
    database_timeout_seconds: Annotated[float, Field(ge=1, le=3600)] = 5
    database_statement_seconds: Annotated[float, Field(ge=1, le=36_000)] = 120
    redis_timeout_seconds: _Seconds = 1
    client_timeout_seconds: _Seconds = 30

    max_body_bytes: _Count = 4 * MIB
    max_run_body_bytes: _Count = 32 * MIB
    max_json_depth: Annotated[int, Field(ge=4, le=150)] = 64
    max_json_values: Annotated[int, Field(ge=1000)] = 200_000
    max_header_bytes: Annotated[int, Field(ge=1024)] = 64 * 1024
    max_open_requests: _Count = 1000
    max_bytes_in_flight: _Count = 128 * MIB
    max_reply_bytes: _Count = 32 * MIB
    max_page_bytes: _Count = 4 * MIB
    max_reply_memory_bytes: _Count = 128 * MIB
    max_tools: _Count = 5000
    max_tool_definition_bytes: _Count = 32 * MIB
    max_single_tool_bytes: _Count = 2 * MIB
    max_openapi_bytes: _Count = 64 * MIB
    max_openapi_memory_bytes: _Count = 256 * MIB
    max_connections: _Count = 200
    max_servers: _Count = 2000
    max_team_servers: _Count = 100
    max_keys: _Count = 1000
    max_team_users: _Count = 50_000
    max_waiting_calls: _Count = 10_000
    max_remembered_approvals: _Count = 5000
    max_session_addresses: Annotated[int, Field(ge=1, le=10**9)] = 100_000
    call_timeout_seconds: _Seconds = 120
    max_task_seconds: _Seconds = 86_400
    validation_seconds: _Seconds = 2
    rule_test_seconds: _Seconds = 10
    compute_processes: _Count = 4
    compute_seconds: _Seconds = 30
    compute_memory_bytes: Annotated[int, Field(ge=128 * MIB)] = 768 * MIB
    max_running_calls: _Count = 200
    max_stdio_processes: _Count = 25
    max_running_runs: _Count = 100
    max_queued_runs: _Count = 5000
    max_streams: _Count = 2000
    max_stream_bytes: _Count = 32 * MIB
    rate_limit: int = Field(default=6000, ge=0)

    environ: Mapping[str, str] = Field(default={}, repr=False)
    """The variables that the settings were read from. Model providers' own variables are looked up here too."""

    @property
    def on_postgres(self) -> bool:
        return (self.database_url or "").startswith("postgres")

    @property
    def sqlite_file(self) -> Path:
        """Where the database is, unless it is PostgreSQL."""
        from sqlalchemy import make_url  # Commands that only call the API start without it.

        named = self.database_url and make_url(self.database_url).database
        return Path(named).absolute() if named else self.data_dir / SQLITE_FILE

    @model_validator(mode="after")
    def _shared_database_needs_shared_keys(self) -> Self:
        if self.on_postgres and not self.encryption_keys:
            raise ValueError(
                f"{PREFIX}ENCRYPTION_KEYS is required with PostgreSQL, since every replica needs the same key. "
                "For a new deployment, make one with `openssl rand -base64 32`. For one that `deputize move-database` "
                "brings from SQLite, give the keys in the data folder's encryption.keys"
            )
        return self

    @model_validator(mode="after")
    def _mail_needs_a_sender(self) -> Self:
        if self.smtp_url and not self.mail_from:
            raise ValueError(f"{PREFIX}MAIL_FROM is required with {PREFIX}SMTP_URL. Give the address that mail is from")
        return self

    @classmethod
    def settings_customise_sources(cls, *_: Any, **sources: Any) -> tuple[PydanticBaseSettingsSource, ...]:
        """Reads `environ` alone. The library's `.env` reader would expand a `${…}` in a password."""
        arguments, variables = sources["init_settings"], sources["env_settings"]
        environ = arguments.init_kwargs.get("environ", {})
        given = {name.lower(): value.strip() for name, value in environ.items() if name.isupper() and value.strip()}
        variables.env_vars = {name: value for name, value in given.items() if name != "deputize_environ"}
        return arguments, variables

    @classmethod
    def load(cls, environ: Mapping[str, str] | None = None) -> Self:
        try:
            return cls(environ=read_environment() if environ is None else environ)
        except ValidationError as error:
            # Values stay out of the message, since several are secrets.
            faults = [
                (f"{PREFIX}{str(fault['loc'][0]).upper()}: " if fault["loc"] else "")
                + fault["msg"].removeprefix("Value error, ")
                for fault in error.errors()
            ]
            raise SetupError("\n".join(faults)) from None


def read_environment(dotenv: Path = Path(".env")) -> dict[str, str]:
    """The process's variables, over those of `.env`."""
    saved = dotenv_values(stream=io.StringIO(read_text(dotenv)), interpolate=False) if dotenv.is_file() else {}
    return {name: value for name, value in saved.items() if value is not None} | dict(os.environ)

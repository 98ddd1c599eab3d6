"""Puts an endpoint's credentials on a request: a key, a cloud's short-lived token, or Amazon's signature.

Only an endpoint with no key makes a cloud's SDK look for the machine's credentials, and a team's always has a key.
"""

import asyncio
import time
import warnings
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from datetime import UTC
from functools import partial
from typing import Any

import httpx2
import structlog
from joserfc import jwt
from joserfc.jwk import RSAKey
from pydantic import BaseModel, Field, ValidationError

from app.llm.keys import AwsKey, ServiceAccount, aws_key, is_json, service_account
from app.llm.providers import Endpoint

log = structlog.get_logger()

Authorize = Callable[[httpx2.Request], Awaitable[None]]
_Headers = dict[str, str]
_FetchToken = Callable[[], Awaitable[tuple[_Headers, float]]]
"""Returns the headers, and the seconds for which they are good."""

_KEY_HEADERS = {"anthropic": "x-api-key", "google": "x-goog-api-key", "vertex": "x-goog-api-key", "azure": "api-key"}
_AZURE_SCOPE = "https://cognitiveservices.azure.com/.default"
_GOOGLE_SCOPE = "https://www.googleapis.com/auth/cloud-platform"
_RENEW_EARLY_SECONDS = 120
_MAX_TOKEN_REPLY_BYTES = 64 * 1024


class CredentialsFailed(Exception):
    """No credentials could be had, so nothing was sent. The message holds no secret."""

    def __init__(self, reason: str, *, may_pass: bool = False) -> None:
        super().__init__(reason)
        self.may_pass = may_pass


def authorizer(endpoint: Endpoint, http: httpx2.AsyncClient) -> Authorize:
    """It imports SDKs, so call it in a thread. It sends nothing until the first request."""
    api, key = endpoint.api, endpoint.key
    if api == "bedrock" and (not key or aws_key(key)):
        return _aws_signer(aws_key(key), endpoint.region)
    if api == "vertex" and is_json(key):
        return _with_token(_service_account_token(service_account(key), http))
    if api == "vertex" and not key:
        return _with_token(_google_default_token(endpoint.credentials_file))
    if api == "azure" and not key:
        return _with_token(_entra_token())
    headers = {_KEY_HEADERS[api]: key} if api in _KEY_HEADERS else _bearer(key)

    async def add_key(request: httpx2.Request) -> None:
        if key:
            request.headers.update(headers)

    return add_key


def _bearer(token: str) -> _Headers:
    return {"authorization": f"Bearer {token}"}


def _with_token(fetch: _FetchToken) -> Authorize:
    lock, good_until = asyncio.Lock(), 0.0
    headers: _Headers = {}

    async def add_token(request: httpx2.Request) -> None:
        nonlocal headers, good_until
        async with lock:
            if time.time() >= good_until:
                headers, seconds = await fetch()
                good_until = time.time() + seconds - _RENEW_EARLY_SECONDS
        request.headers.update(headers)

    return add_token


class _TokenReply(BaseModel):
    access_token: str = Field(pattern=r"^[!-~]+$")
    expires_in: int = Field(default=0, le=86_400)


def _service_account_token(account: ServiceAccount, http: httpx2.AsyncClient) -> _FetchToken:
    """RFC 7523. google-auth would call `token_uri`, which a team chooses, with no address guard."""
    try:
        key = RSAKey.import_key(account.private_key)
    except Exception:  # noqa: BLE001 - A damaged key raises any of several libraries' errors.
        raise CredentialsFailed("its `private_key` cannot be read") from None
    return partial(_exchange_assertion, account, key, http)


async def _exchange_assertion(account: ServiceAccount, key: RSAKey, http: httpx2.AsyncClient) -> tuple[_Headers, float]:
    issued = int(time.time())
    header = {"alg": "RS256"} | ({"kid": account.private_key_id} if account.private_key_id else {})
    claims = {"iss": account.client_email, "scope": _GOOGLE_SCOPE, "aud": account.token_uri}
    assertion = jwt.encode(header, claims | {"iat": issued, "exp": issued + 3600}, key)
    form = {"grant_type": "urn:ietf:params:oauth:grant-type:jwt-bearer", "assertion": assertion}
    try:
        reply = await http.post(
            account.token_uri, data=form, timeout=30, extensions={"max_reply_bytes": _MAX_TOKEN_REPLY_BYTES}
        )
        token = _TokenReply.model_validate_json(reply.content)
    except (httpx2.RequestError, httpx2.InvalidURL):
        raise CredentialsFailed("its token endpoint could not be reached", may_pass=True) from None
    except ValidationError:
        may_pass = reply.status_code == 429 or reply.is_server_error
        raise CredentialsFailed(f"its token endpoint answered HTTP {reply.status_code}", may_pass=may_pass) from None
    return _bearer(token.access_token), token.expires_in


def _google_default_token(file: str) -> _FetchToken:
    import google.auth
    from google.auth.exceptions import TransportError
    from google.auth.transport.requests import Request

    auth: Any = google.auth

    def fetch() -> tuple[_Headers, float]:
        headers: _Headers = {}
        with _looking_up(TransportError):
            with warnings.catch_warnings(action="ignore"):  # It warns of files from strangers. This is the operator's.
                load = partial(auth.load_credentials_from_file, file) if file else auth.default
                credentials, _ = load(scopes=[_GOOGLE_SCOPE])
            credentials.refresh(Request())
            credentials.apply(headers)
        expiry = credentials.expiry and credentials.expiry.replace(tzinfo=UTC)
        return headers, expiry.timestamp() - time.time() if expiry else 0

    return partial(asyncio.to_thread, fetch)


def _entra_token() -> _FetchToken:
    from azure.core.exceptions import ServiceRequestError
    from azure.identity import DefaultAzureCredential

    def fetch() -> tuple[_Headers, float]:
        with _looking_up(ServiceRequestError), DefaultAzureCredential() as credential:
            token = credential.get_token(_AZURE_SCOPE)
        return _bearer(token.token), token.expires_on - time.time()

    return partial(asyncio.to_thread, fetch)


def _aws_signer(key: AwsKey | None, region: str) -> Authorize:
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials
    from botocore.exceptions import CredentialRetrievalError, MetadataRetrievalError, NoCredentialsError
    from botocore.session import Session

    credentials: Credentials | None = Credentials(*key) if key else None

    def sign(request: httpx2.Request) -> None:
        nonlocal credentials
        with _looking_up(CredentialRetrievalError, MetadataRetrievalError):
            if (credentials := credentials or Session().get_credentials()) is None:
                raise NoCredentialsError
            frozen = credentials.get_frozen_credentials()  # Renews a role's credentials when they are due.
        signed = AWSRequest(request.method, str(request.url), {"host": request.headers["host"]}, request.content)
        SigV4Auth(frozen, "bedrock", region).add_auth(signed)
        request.headers.update(dict(signed.headers.items()))

    return lambda request: asyncio.to_thread(sign, request)


@contextmanager
def _looking_up(*passing: type[Exception]) -> Iterator[None]:
    """An SDK's words name the operator's files and accounts, so they go to the log and not to the user."""
    try:
        yield
    except Exception as error:  # noqa: BLE001
        log.warning("cloud credentials could not be had", error=str(error)[:2000])
        reason = f"the cloud's SDK raised {type(error).__name__}, and the log has more"
        raise CredentialsFailed(reason, may_pass=isinstance(error, passing)) from None

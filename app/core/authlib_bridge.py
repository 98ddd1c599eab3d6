"""Adapts Starlette's requests and responses to Authlib. Authlib ships servers only for Flask and Django."""

from collections.abc import Mapping
from typing import Any

from authlib.oauth2 import rfc7636, rfc9207
from authlib.oauth2.rfc6749 import AuthorizationServer, JsonPayload, JsonRequest, OAuth2Error, OAuth2Payload
from authlib.oauth2.rfc6749 import OAuth2Request as BaseOAuth2Request
from starlette.datastructures import Headers, QueryParams
from starlette.responses import JSONResponse, Response


class _Parameters(OAuth2Payload):
    def __init__(self, parameters: QueryParams) -> None:
        self._parameters = parameters

    @property
    def data(self) -> Mapping[str, str]:
        return self._parameters

    @property
    def datalist(self) -> Mapping[str, list[str]]:
        return {name: self._parameters.getlist(name) for name in self._parameters}


class OAuth2Request(BaseOAuth2Request[Any, Any]):
    """`parameters` are the query of a GET, or the form of a POST."""

    def __init__(self, method: str, uri: str, headers: Headers, parameters: QueryParams) -> None:
        super().__init__(method, uri, headers=headers)
        self.payload = _Parameters(parameters)

    @property
    def args(self) -> Mapping[str, str]:
        return self.payload.data if self.method == "GET" else {}

    @property
    def form(self) -> Mapping[str, str]:
        return self.payload.data if self.method == "POST" else {}


class _Document(JsonPayload):
    def __init__(self, document: object) -> None:
        self._document = document

    @property
    def data(self) -> object:
        return self._document


class DocumentRequest(JsonRequest):
    def __init__(self, uri: str, headers: Headers, document: object) -> None:
        super().__init__("POST", uri, headers)
        self.payload = _Document(document)


class StarletteAuthorizationServer(AuthorizationServer[Any, Any, Response]):
    """Takes requests that are already built, since a body can only be read with `await`."""

    def create_oauth2_request(self, request: OAuth2Request) -> OAuth2Request:
        return request

    def create_json_request(self, request: DocumentRequest) -> DocumentRequest:
        return request

    def handle_response(
        self, status: int | None, body: dict[str, Any] | str | None, headers: list[tuple[str, str]]
    ) -> Response:
        response_type = JSONResponse if isinstance(body, dict) else Response
        return response_type(body, status or 200, dict(headers))

    def send_signal(self, name: str, *args: Any, **kwargs: Any) -> None:
        """Does nothing, since we use none of Authlib's signals."""


class InvalidTargetError(OAuth2Error):
    error = "invalid_target"


class S256Required(rfc7636.CodeChallenge):
    SUPPORTED_CODE_CHALLENGE_METHOD = ["S256"]

    def is_code_challenge_required(self, request: BaseOAuth2Request[Any, Any]) -> bool:
        return True

    def get_authorization_code_challenge_method(self, authorization_code: Any) -> str:
        return "S256"


class Issuer(rfc9207.IssuerParameter):
    def __init__(self, issuer: str) -> None:
        self._issuer = issuer

    def get_issuer(self) -> str:
        return self._issuer

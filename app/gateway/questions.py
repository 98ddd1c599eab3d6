"""What a waiting call needs from a person, put to the client's user.

A server's request for input is the client's to answer. An approval never is: the client only gets its link.
"""

import json
import re
from dataclasses import asdict, dataclass, replace
from typing import Any

from pydantic import ValidationError

from app.calls import direct, inputs
from app.calls.models import Call
from app.calls.schemas import InputAnswer, Wait, waits_of
from app.core.errors import Conflict, DeputizeError, Invalid
from app.core.sealing import place
from app.gateway import rpc
from app.gateway.request import Request
from app.upstream.exchange import Json

_SEALED = re.compile(r"v\d+\.\w+\.[A-Za-z0-9+/]+={0,2}")


@dataclass(frozen=True)
class Question:
    key: str
    params: Json
    """Of an `elicitation/create`."""
    is_ours: bool
    """A link to one of our pages, where the deed is done. The client's answer changes nothing."""

    @property
    def mode(self) -> str:
        return "url" if "url" in self.params else "form"


def questions_of(request: Request, call: Call) -> list[Question]:
    return [_question(request, call, wait) for wait in waits_of(call)]


def _question(request: Request, call: Call, wait: Wait) -> Question:
    if wait.key is None:
        need, url = need_of(request, call)
        return Question(wait.approval_id or "reconnect", {"mode": "url", "message": need, "url": url}, is_ours=True)
    asked = {"mode": "url", "url": wait.url} if wait.url else {"requestedSchema": wait.schema_}
    return Question(wait.key, {"message": wait.prompt, **asked}, is_ours=False)


def need_of(request: Request, call: Call) -> tuple[str, str]:
    """What is waiting, and where a person deals with it."""
    base, connection = request.rt.settings.public_url, call.tool.partition(".")[0]
    if call.status == "awaiting_approval":
        return f"The call to {call.tool} is waiting for approval.", f"{base}/approvals/{call.approval_id}"
    if call.status == "awaiting_authorization":
        need = f"The call to {call.tool} is waiting for the user to reconnect {connection}."
        return need, f"{base}/connect/{call.connection_id}"
    return f"The call to {call.tool} is waiting for the user to answer a question of {connection}.", f"{base}/approvals"


async def pass_on(request: Request, call: Call, key: str, response: Any) -> Call:
    """Answers a server's request for input. `inputs.answer` can do nothing else, so the scope is lent for that."""
    principal = request.caller.principal
    try:
        given = response if isinstance(response, dict) else {}
        body = InputAnswer.model_validate({"key": key, "action": given.get("action"), "content": given.get("content")})
        return await inputs.answer(request.rt, replace(principal, scopes=frozenset({"approvals"})), call.id, body)
    except ValidationError:
        raise rpc.bad_params(f"The answer to `{key}` needs an `action`: accept, decline or cancel.") from None
    except Invalid as error:
        raise rpc.bad_params(error.detail) from None
    except Conflict:  # Someone answered elsewhere.
        return await direct.get(request.rt, principal, call.id)


@dataclass(frozen=True)
class State:
    """A modern client's `requestState`. It opens only for the same user and the same request."""

    call_id: str
    attempts: int
    """Tells the call's rounds of questions apart."""
    links_shown: list[str]

    def seal(self, request: Request, fingerprint: str) -> str:
        return request.rt.sealer.seal(json.dumps(asdict(self)), _place(request, fingerprint))

    @classmethod
    def of(cls, request: Request, fingerprint: str) -> "State | None":
        if (sealed := request.params.get("requestState")) is None or not request.terms.is_modern:
            return None
        refusal = rpc.bad_params("`requestState` is not one that this request was given. Call again without it.")
        if not isinstance(sealed, str) or not _SEALED.fullmatch(sealed):
            raise refusal
        try:
            return cls(**json.loads(request.rt.sealer.open(sealed, _place(request, fingerprint))))
        except (ValueError, DeputizeError):
            raise refusal from None


def _place(request: Request, fingerprint: str) -> bytes:
    return place("gateway", "request_state", fingerprint, request.caller.user_id)

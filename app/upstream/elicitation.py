"""A server's requests for input, in one shape for both protocol generations."""

from typing import Any

from app.upstream.exchange import Json

METHOD = "elicitation/create"


def with_defaults(params: Json, answer: Json) -> Json:
    """Fills the fields that an accepted form left out with the defaults that the request's schema gives."""
    schema = params.get("requestedSchema")
    fields = schema.get("properties") if isinstance(schema, dict) else None
    if answer.get("action") != "accept" or not isinstance(fields, dict):
        return answer
    defaults = {name: each["default"] for name, each in fields.items() if isinstance(each, dict) and "default" in each}
    return answer | {"content": defaults | (answer.get("content") or {})}


def url_requests(data: Any) -> Json:
    """The data of an older server's URL-elicitation error, as the requests of an `input_required` result."""
    listed = data.get("elicitations") if isinstance(data, dict) else None
    return {
        str(params.get("elicitationId") or f"url-{index}"): {"method": METHOD, "params": params | {"mode": "url"}}
        for index, params in enumerate(listed if isinstance(listed, list) else ())
        if isinstance(params, dict) and isinstance(params.get("url"), str)
    }


def any_declined(answers: Json | None) -> bool:
    return any(isinstance(answer, dict) and answer.get("action") != "accept" for answer in (answers or {}).values())

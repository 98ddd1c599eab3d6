"""Checks requests and replies against each SDK's own types, so that an imitation cannot share a mistake of ours."""

import types
import typing
from collections.abc import Mapping
from functools import cache

from pydantic import TypeAdapter
from typing_extensions import get_type_hints, is_typeddict


def check_request(request):
    body = request.body
    if request.provider == "bedrock":
        _check_shape(body | {"modelId": request.model}, _converse_stream().input_shape)
    elif request.provider == "google":
        from google.genai.types import Content, GenerationConfig, Tool, ToolConfig

        fields = {"contents": list[Content], "systemInstruction": Content, "tools": list[Tool]}
        for name, value in body.items():
            _adapter((fields | {"generationConfig": GenerationConfig, "toolConfig": ToolConfig})[name]).validate_python(
                value
            )
    else:
        # Vertex takes Claude's model in the path, and the API's version in the body.
        body = {name: value for name, value in body.items() if name != "anthropic_version"} | {"model": request.model}
        if request.headers.get("anthropic-version") == "2023-06-01":  # The SDK's types are of a later version.
            body = {name: value for name, value in body.items() if name not in ("temperature", "top_p")}
        if request.provider == "openai-chat":
            body["messages"] = [_without_extensions(message) for message in body["messages"]]
        fault = _fault(body, _types(request.provider)[0], "body")
        assert fault is None, fault


def _without_extensions(message):
    """Only compatible servers send thinking, and they take it back."""
    extensions = ("reasoning", "reasoning_content", "reasoning_details", "thinking_blocks", "extra_content")
    kept = {name: value for name, value in message.items() if name not in extensions}
    return kept | ({"tool_calls": list(map(_without_extensions, kept["tool_calls"]))} if "tool_calls" in kept else {})


def check_event(provider, event):
    if provider == "bedrock":
        _check_shape({event.name: event.data}, _converse_stream().get_event_stream_output())
    elif event.data != "[DONE]" and event.name != "ping":
        _adapter(_types(provider)[1]).validate_python(event.data)


def _types(provider):
    """Of the request, and of a streamed event."""
    if provider == "anthropic":
        from anthropic.types.beta import BetaRawMessageStreamEvent, message_create_params

        return message_create_params.MessageCreateParamsStreaming, BetaRawMessageStreamEvent
    if provider == "openai":
        from openai.types.responses import ResponseStreamEvent, response_create_params

        return response_create_params.ResponseCreateParamsStreaming, ResponseStreamEvent
    if provider == "openai-chat":
        from openai.types.chat import ChatCompletionChunk, completion_create_params

        return completion_create_params.CompletionCreateParamsStreaming, ChatCompletionChunk
    from google.genai.types import GenerateContentResponse

    return None, GenerateContentResponse


_adapter = cache(TypeAdapter)
_hints = cache(lambda kind: get_type_hints(kind, include_extras=True))


def _fault(value, kind, path):
    """pydantic would check an `Iterable` lazily, and so let anything through a union of them."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if hasattr(kind, "__value__"):
        return _fault(value, kind.__value__, path)
    if origin in (typing.Annotated, typing.Required, typing.NotRequired):
        return _fault(value, arguments[0], path)
    if origin in (typing.Union, types.UnionType):
        faults = [_fault(value, each, path) for each in arguments]
        return None if None in faults else max(faults, key=lambda fault: len(fault.partition(" ")[0]))
    if origin is typing.Literal:
        return None if value in arguments else f"{path} is not one of {arguments}"
    if is_typeddict(kind):
        if not isinstance(value, dict):
            return f"{path} is not an object"
        hints = _hints(kind)
        required = {name for name, hint in hints.items() if typing.get_origin(hint) is typing.Required}
        if wrong := (value.keys() - hints.keys()) | (required - value.keys()):
            return f"{path} has or lacks {wrong}, as a {kind.__name__}"
        return next(filter(None, (_fault(item, hints[name], f"{path}.{name}") for name, item in value.items())), None)
    if origin and not issubclass(origin, Mapping):
        if not isinstance(value, list):
            return f"{path} is not a list"
        return next(filter(None, (_fault(item, arguments[0], f"{path}[]") for item in value)), None)
    expected = (int, float) if kind is float else origin or kind
    return None if kind is typing.Any or isinstance(value, expected) else f"{path} is not {kind}"


@cache
def _converse_stream():
    from botocore.session import Session

    return Session().get_service_model("bedrock-runtime").operation_model("ConverseStream")


def _check_shape(value, shape):
    from botocore.validate import validate_parameters

    validate_parameters(value, shape)

"""pydantic-ai's Bedrock model, changed to send through our HTTP client.

boto3's own client has no address guard, and each of its streams would hold one of 40 threads. So botocore only writes
the request and parses the reply.
"""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass
from functools import cache
from types import SimpleNamespace
from typing import Any, cast

import httpx2
from botocore.eventstream import EventStreamBuffer
from botocore.exceptions import ClientError, EventStreamError
from botocore.hooks import HierarchicalEmitter
from botocore.loaders import Loader
from botocore.model import OperationModel, ServiceModel
from botocore.parsers import EventStreamJSONParser, RestJSONParser
from botocore.serialize import create_serializer
from pydantic_ai.messages import ModelMessage, ModelResponseStreamEvent
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.models.bedrock import (
    BedrockConverseModel,
    BedrockModelSettings,
    BedrockStreamedResponse,
    _map_api_errors,
)
from pydantic_ai.providers.bedrock import BedrockModelProfile, BedrockProvider

from app.llm.providers import ModelTarget
from app.llm.sdk.tools import TakesPreparedTools


@cache
def _operation() -> OperationModel:
    description = Loader().load_service_model("bedrock-runtime", "service-2")
    return ServiceModel(description, "bedrock-runtime").operation_model("ConverseStream")


class _RequestWriter:
    """Stands in for boto3's client. It returns the request, and sends nothing."""

    def __init__(self, url: str) -> None:
        self.meta = SimpleNamespace(
            endpoint_url=url, service_model=_operation().service_model, events=HierarchicalEmitter()
        )

    def converse_stream(self, **parameters: Any) -> Any:
        return create_serializer("rest-json").serialize_to_request(parameters, _operation())


class ConverseModel(TakesPreparedTools, BedrockConverseModel):
    def __init__(self, target: ModelTarget, http: httpx2.AsyncClient) -> None:
        writer: Any = _RequestWriter(target.endpoint.url)
        settings = BedrockModelSettings(bedrock_inference_profile=target.model_id)
        super().__init__(target.base_model, provider=BedrockProvider(bedrock_client=writer), settings=settings)
        self._http = http

    @asynccontextmanager
    async def _open_stream(
        self,
        messages: list[ModelMessage],
        settings: BedrockModelSettings,
        model_request_parameters: ModelRequestParameters,
    ) -> AsyncGenerator[BedrockStreamedResponse]:
        request: Any = await self._messages_create(messages, True, settings, model_request_parameters)
        url = self.base_url + request["url_path"]
        async with self._http.stream("POST", url, headers=request["headers"], content=request["body"]) as response:
            if not response.is_success:
                reply = {
                    "status_code": response.status_code,
                    "headers": response.headers,
                    "body": await response.aread(),
                }
                with _map_api_errors(self.model_name):
                    raise ClientError(cast(Any, RestJSONParser()).parse(reply, None), "ConverseStream")
            async with aclosing(_events(response)) as events:
                yield _ConverseStream(
                    model_request_parameters=model_request_parameters,
                    _model_name=self.model_name,
                    _model_profile=cast(BedrockModelProfile, self.profile),
                    _event_stream=cast(Any, events),
                    _provider_name=self.system,
                    _model_id_namespace=self.system,
                    _provider_url=self.base_url,
                )


@dataclass
class _ConverseStream(BedrockStreamedResponse):
    async def close_stream(self) -> None:
        """`_open_stream` closes the response."""

    async def _get_event_iterator(self) -> AsyncIterator[ModelResponseStreamEvent]:
        with _map_api_errors(self._model_name):
            async for chunk in cast(AsyncIterator[Any], self._event_stream):
                for event in self._map_chunk(chunk):
                    yield event


async def _events(response: httpx2.Response) -> AsyncGenerator[Any]:
    buffer: Any = EventStreamBuffer()
    parser: Any = EventStreamJSONParser()
    shape = _operation().get_event_stream_output()
    async for data in response.aiter_bytes():
        buffer.add_data(data)
        for message in buffer:
            raw = message.to_response_dict()
            event = parser.parse(raw, shape)
            if raw["status_code"] != 200:
                raise EventStreamError(event, "ConverseStream")
            yield event
            await asyncio.sleep(0)  # One read can hold thousands of events.

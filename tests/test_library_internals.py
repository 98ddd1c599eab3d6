"""The private or undocumented names of other libraries that we depend on. pyproject.toml pins each library.

If a library renames a method that we override, our override is silently never called. These tests fail instead.
"""

import inspect
import re

import jsonschema
import pytest
import uvicorn
from arq import ArqRedis
from arq.worker import Worker
from authlib.oauth2.rfc6749 import RefreshTokenGrant
from pydantic_ai.models.bedrock import BedrockConverseModel
from pydantic_ai.models.google import GoogleModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel, OpenAIResponsesStreamedResponse
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol


@pytest.mark.parametrize(
    ("owner", "name", "first_parameters"),
    [
        (Worker, "_poll_iteration", []),
        (Worker, "start_jobs", ["job_ids"]),
        (RefreshTokenGrant, "_validate_token_scope", ["token"]),
        (OpenAIChatModel, "_map_messages", ["messages"]),
        (OpenAIChatModel, "_map_model_response", ["message"]),
        (OpenAIResponsesStreamedResponse, "_map_event", ["chunk"]),
        (OpenAIResponsesStreamedResponse, "_map_usage", ["response"]),
        (OpenAIResponsesModel, "_streamed_response_cls", []),
        (BedrockConverseModel, "_open_stream", ["messages"]),
        (GoogleModel, "_process_streamed_response", ["response"]),
        (jsonschema.Draft202012Validator, "evolve", ["changes"]),
        (uvicorn.Server, "capture_signals", []),
        (HttpToolsProtocol, "handle_websocket_upgrade", []),
        (HttpToolsProtocol, "on_response_complete", []),
        (HttpToolsProtocol, "send_400_response", ["msg"]),
        (WebSocketsSansIOProtocol, "send_receive_event_to_app", []),
        (WebSocketsSansIOProtocol, "handle_parser_exception", []),
    ],
)
def test_the_library_still_defines_and_uses_the_method(owner, name, first_parameters):
    method = getattr(owner, name)
    parameters = list(inspect.signature(getattr(method, "fget", method)).parameters)[1:]
    assert parameters[:1] == first_parameters
    assert f"self.{name}" in inspect.getsource(inspect.getmodule(getattr(method, "fget", method)))


@pytest.mark.parametrize(
    ("owner", "names"),
    [
        (HttpToolsProtocol, "app_state connections cycle flow headers pipeline timeout_keep_alive_task url"),
        (RequestResponseCycle, "disconnected keep_alive more_body response_complete waiting_for_100_continue"),
        (WebSocketsSansIOProtocol, "close_sent conn scope transport"),
        (uvicorn.Server, "server_state should_exit"),
    ],
)
def test_uvicorn_still_sets_the_fields_that_our_server_uses(owner, names):
    source = inspect.getsource(owner)
    assert [name for name in names.split() if not re.search(rf"self\.{name}(: .+)? = ", source)] == []


async def test_arq_still_counts_running_jobs_in_the_fields_that_we_reset_after_a_redis_error():
    async def job(context):
        pass

    worker = Worker([job], redis_pool=ArqRedis(), handle_signals=False, max_jobs=2)

    assert (worker.tasks, worker.job_counter) == ({}, 0)
    for _ in range(worker.max_jobs + 1):
        assert not worker.sem.locked()
        await worker.sem.acquire()
    assert worker.sem.locked()

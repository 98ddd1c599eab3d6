"""A fake MCP server at /mcp and a fake model at /v1, in one cheap process: `python -m bench.fake_servers PORT`.

The model looks for `SCRIPT:TAG` in the conversation, and follows that script:

    tools    calls `echo` in each of two turns, then answers with both results
    approve  calls `publish`, then answers with the result
    clock    answers with the time at which the request arrived
    slow     streams a word every two seconds until POST /release, then ends with the tag
    paced    streams numbered tokens at the rate that POST /pace last set, until POST /release
"""

import asyncio
import json
import re
import sys
import time
from collections import Counter
from collections.abc import Callable
from typing import Any, cast

import httptools
import uvloop

from bench import heavy_tools
from bench.tokens import token

Json = dict[str, Any]

_SCRIPT = re.compile(rb"\b(tools|approve|clock|slow|paced):(\w+)")
_INPUT_SCHEMA = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
_TOOLS = [
    {"name": name, "description": "Returns its text.", "inputSchema": _INPUT_SCHEMA} for name in ("echo", "publish")
]
_SERVER = {"name": "trivial", "version": "1"}
_CACHE_HINTS = {"ttlMs": 3_600_000, "cacheScope": "public"}
_USAGE = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
_COMPLETION = {"id": "chatcmpl-1", "created": 1_700_000_000, "model": "gpt-4o-mini"}
_JSON_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
_STREAM_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"

_counts: Counter[str] = Counter()
_slow_streams: dict["_ServerProtocol", str] = {}
_paced_streams: dict["_ServerProtocol", "_PacedStream"] = {}
_hanging: dict["_ServerProtocol", int] = {}


def _mcp_result(method: str, params: Json) -> Json | None:
    match method:
        case "tools/call":
            return {"content": [{"type": "text", "text": params["arguments"]["text"]}], "isError": False}
        case "tools/list":
            return {"tools": _TOOLS, **_CACHE_HINTS}
        case "server/discover":
            about = {"io.modelcontextprotocol/serverInfo": _SERVER}
            return {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}, "_meta": about, **_CACHE_HINTS}
        case "initialize":
            return {"protocolVersion": params["protocolVersion"], "capabilities": {"tools": {}}, "serverInfo": _SERVER}
        case "ping":
            return {}
    return None


def _model_turn(script: str, tag: str, request: Json) -> Json:
    if script == "clock":
        return {"content": repr(time.monotonic())}
    results = [_text_of(message["content"]) for message in request["messages"] if message["role"] == "tool"]
    tool_name, calls = ("echo", 2) if script == "tools" else ("publish", 1)
    if len(results) == calls:
        return {"content": " ".join(results)}
    name = next(name for tool in request["tools"] if (name := tool["function"]["name"]).endswith(tool_name))
    function = {"name": name, "arguments": json.dumps({"text": f"{tag}-{len(results)}"})}
    return {"tool_calls": [{"index": 0, "id": f"call_{len(results)}", "type": "function", "function": function}]}


def _text_of(content: str | list[Json]) -> str:
    return content if isinstance(content, str) else "".join(part["text"] for part in content)


def _finish_reason(turn: Json) -> str:
    return "tool_calls" if "tool_calls" in turn else "stop"


def _event(**fields: Any) -> bytes:
    return b"data: %b\n\n" % json.dumps({**_COMPLETION, "object": "chat.completion.chunk", **fields}).encode()


def _delta(delta: Json, finish_reason: str | None = None) -> bytes:
    return _event(choices=[{"index": 0, "delta": delta, "finish_reason": finish_reason}])


def _chunk(data: bytes) -> bytes:
    return b"%x\r\n%b\r\n" % (len(data), data)


def _stream_end(turn: Json) -> bytes:
    events = _delta({"role": "assistant", **turn}), _delta({}, _finish_reason(turn)), _event(choices=[], usage=_USAGE)
    return _chunk(b"".join(events) + b"data: [DONE]\n\n") + _chunk(b"")


class _PacedStream:
    _EVENT = _delta({"content": "%s"}).decode()

    def __init__(self, write: Callable[[bytes], None]) -> None:
        self.count, self._write = 0, write
        self._timer: asyncio.TimerHandle | None = None

    def start(self, due: float, interval: float) -> None:
        self._timer = asyncio.get_running_loop().call_at(due, self._send, due, interval)

    def stop(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _send(self, due: float, interval: float) -> None:
        self._write(_chunk((self._EVENT % token(self.count)).encode()))
        self.count += 1
        self.start(due + interval, interval)


def _pace(streams: int, rate: int) -> Json:
    """The streams' tokens are spread evenly over time, as those of unrelated requests would be."""
    now = asyncio.get_running_loop().time()
    for number, stream in enumerate(_paced_streams.values()):
        stream.stop()
        if number < streams:
            stream.start(now + number / streams / rate, 1 / rate)
    return {"tokens": sum(stream.count for stream in _paced_streams.values())}


class _ServerProtocol(asyncio.Protocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._write = cast(asyncio.Transport, transport).write
        self._parser = httptools.HttpRequestParser(self)

    def connection_lost(self, exc: Exception | None) -> None:
        _slow_streams.pop(self, None)
        _hanging.pop(self, None)
        if stream := _paced_streams.pop(self, None):
            stream.stop()

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_message_begin(self) -> None:
        self._path = self._body = b""

    def on_url(self, url: bytes) -> None:
        self._path += url

    def on_body(self, body: bytes) -> None:
        self._body += body

    def on_message_complete(self) -> None:
        match self._parser.get_method(), self._path:
            case b"POST", b"/mcp":
                self._serve_mcp(json.loads(self._body))
            case b"POST", path if path.startswith(b"/heavy/"):
                *_, percent, tool = path.decode().split("/")
                self._serve_heavy(json.loads(self._body), tool, int(percent))
            case b"POST", b"/v1/chat/completions":
                self._complete(json.loads(self._body))
            case b"POST", b"/pace":
                self._reply(_pace(**json.loads(self._body)))
            case b"POST", b"/release":
                while _paced_streams:
                    connection, stream = _paced_streams.popitem()
                    stream.stop()
                    connection._write(_stream_end({"content": " "}))
                while _slow_streams:
                    connection, tag = _slow_streams.popitem()
                    connection._write(_stream_end({"content": tag}))
                while _hanging:
                    connection, id = _hanging.popitem()
                    connection._reply_with_result(id, heavy_tools.result("hang", 0))
                self._reply({})
            case b"POST", b"/webhook":
                self._reply({})
            case b"GET", b"/counts":
                self._reply({**_counts, "streaming": len(_slow_streams), "pacing": len(_paced_streams)})
            case _, path:
                self._reply_empty(b"405 Method Not Allowed" if path == b"/mcp" else b"404 Not Found")

    def _serve_mcp(self, message: Json) -> None:
        _counts[message["method"]] += 1
        if "id" not in message:
            self._reply_empty(b"202 Accepted")
        elif (result := _mcp_result(message["method"], message.get("params", {}))) is None:
            self._reply({"jsonrpc": "2.0", "id": message["id"], "error": {"code": -32601, "message": "No such method"}})
        else:
            self._reply({"jsonrpc": "2.0", "id": message["id"], "result": {"resultType": "complete", **result}})

    def _serve_heavy(self, message: Json, tool: str, percent: int) -> None:
        if message["method"] == "tools/list":
            listed = {"resultType": "complete", "tools": [heavy_tools.definition(tool, percent)], **_CACHE_HINTS}
            self._reply_with_result(message["id"], json.dumps(listed).encode())
        elif message["method"] != "tools/call":
            self._serve_mcp(message)
        elif tool == "hang":
            _hanging[self] = message["id"]
        else:
            self._reply_with_result(message["id"], heavy_tools.result(tool, percent))

    def _reply_with_result(self, id: int, result: bytes) -> None:
        start = b'{"jsonrpc":"2.0","id":%d,"result":' % id
        self._write(_JSON_HEAD % (len(start) + len(result) + 1) + start)
        self._write(result)
        self._write(b"}")

    def _complete(self, request: Json) -> None:
        script, tag = (word.decode() for word in _SCRIPT.findall(self._body)[0])
        _counts[script] += 1
        if script == "slow":
            _slow_streams[self] = tag
            self._write(_STREAM_HEAD)
            self._stream_next_word()
        elif script == "paced":
            _paced_streams[self] = _PacedStream(self._write)
            self._write(_STREAM_HEAD + _chunk(_delta({"role": "assistant", "content": ""})))
        elif request.get("stream"):
            self._write(_STREAM_HEAD + _stream_end(_model_turn(script, tag, request)))
        else:
            turn = _model_turn(script, tag, request)
            choice = {"index": 0, "message": {"role": "assistant", **turn}, "finish_reason": _finish_reason(turn)}
            self._reply({**_COMPLETION, "object": "chat.completion", "choices": [choice], "usage": _USAGE})

    def _stream_next_word(self) -> None:
        if self in _slow_streams:
            self._write(_chunk(_delta({"content": "word "})))
            asyncio.get_running_loop().call_later(2, self._stream_next_word)

    def _reply(self, value: Json) -> None:
        body = json.dumps(value).encode()
        self._write(_JSON_HEAD % len(body) + body)

    def _reply_empty(self, status: bytes) -> None:
        self._write(b"HTTP/1.1 %b\r\nContent-Length: 0\r\n\r\n" % status)


async def _serve(port: int) -> None:
    server = await asyncio.get_running_loop().create_server(_ServerProtocol, "127.0.0.1", port, backlog=2048)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(_serve(int(sys.argv[1])))

"""A fastmcp server that trusts one issuer's JWTs. It runs in fastmcp's own environment.

Usage: notes_server.py LISTENER_FD ISSUER
"""

import socket
import sys

import uvicorn
from fastmcp import FastMCP
from fastmcp.exceptions import ToolError
from fastmcp.server.auth import RemoteAuthProvider
from fastmcp.server.auth.providers.jwt import JWTVerifier
from fastmcp.server.dependencies import get_access_token
from starlette.responses import JSONResponse

listener = socket.socket(fileno=int(sys.argv[1]))
issuer = sys.argv[2]
base_url = f"http://127.0.0.1:{listener.getsockname()[1]}"

verifier = JWTVerifier(
    jwks_uri=f"{issuer}/jwks",
    issuer=issuer,
    audience=f"{base_url}/mcp",
    algorithm="ES256",
    required_scopes=["notes:read", "notes:write"],
)
server = FastMCP("notes", auth=RemoteAuthProvider(verifier, authorization_servers=[issuer], base_url=base_url))
writes = []


def login():
    return get_access_token().claims["sub"]


@server.tool(annotations={"readOnlyHint": True})
async def read_note(name: str = "welcome") -> str:
    """Read one of your notes. Everyone starts with a note named "welcome"."""
    notes = {"welcome": f"Welcome, {login()}."}
    notes |= {write["name"]: write["text"] for write in writes if write["login"] == login()}
    if name not in notes:
        raise ToolError(f"There is no note named {name}.")
    return notes[name]


@server.tool
async def write_note(text: str, name: str = "note") -> str:
    """Save a note, replacing any of the same name."""
    writes.append({"login": login(), "name": name, "text": text})
    return f"Saved {name}."


@server.custom_route("/_test/writes", methods=["GET"])
async def list_writes(request):
    return JSONResponse(writes)


class AnnouncingServer(uvicorn.Server):
    async def startup(self, sockets=None):
        await super().startup(sockets)
        print(f"ready at {base_url}", file=sys.stderr, flush=True)


AnnouncingServer(uvicorn.Config(server.http_app(path="/mcp"), log_level="warning")).run([listener])

"""The tracker's MCP server."""

import math
from typing import Annotated, Literal

from mcp.server import MCPServer
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import AccessToken
from mcp.server.auth.settings import AuthSettings
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import Field

from app.demo.tracker.credentials import READ, SCOPES, WRITE
from app.demo.tracker.issues import MAX_BODY, MAX_TITLE, Issue, IssueList, Issues
from app.demo.tracker.oauth import AuthorizationServer

Number = Annotated[int, Field(ge=1, le=2**31 - 1, description="The issue's number.")]
Title = Annotated[str, Field(min_length=1, max_length=MAX_TITLE, description="One line that names the problem.")]
Body = Annotated[str, Field(max_length=MAX_BODY, description="The details.")]
Comment = Annotated[str, Field(min_length=1, max_length=MAX_BODY, description="The comment's text.")]

READS = ToolAnnotations(read_only_hint=True, open_world_hint=False)
ADDS = ToolAnnotations(read_only_hint=False, destructive_hint=False, open_world_hint=False)
CHANGES = ToolAnnotations(read_only_hint=False, destructive_hint=True, idempotent_hint=True, open_world_hint=False)


class _TokenVerifier:
    def __init__(self, authorization: AuthorizationServer) -> None:
        self._authorization = authorization

    async def verify_token(self, token: str) -> AccessToken | None:
        found = self._authorization.credentials.find("access_token", token)
        if found is None:
            return None
        return AccessToken(
            token=token,
            client_id=found.client_id,
            scopes=found.scope.split(),
            expires_at=math.ceil(found.expires_at),
            resource=self._authorization.resource,
        )


def _require_write_scope() -> None:
    token = get_access_token()
    if token is None or WRITE not in token.scopes:
        raise ToolError(f"This connection may only read. Authorize it again with the scope {WRITE}.")


def create_mcp_server(issues: Issues, authorization: AuthorizationServer) -> MCPServer:
    server = MCPServer(
        "sample-tracker",
        title="Sample Tracker",
        version="1",
        instructions="A sample issue tracker. Its issues are made up.",
        # Logging belongs to the process that hosts the tracker.
        log_level=None,
        token_verifier=_TokenVerifier(authorization),
        auth=AuthSettings.model_validate(
            {
                "issuer_url": authorization.issuer,
                "resource_server_url": authorization.resource,
                "required_scopes": [READ],
                "scopes_supported": list(SCOPES),
                "validate_token_resource": True,
            }
        ),
    )

    # The tools are async because the SDK would run plain functions in threads, away from the database's own.
    @server.tool(title="List issues", annotations=READS)
    async def list_issues(state: Literal["open", "closed", "all"] = "open") -> IssueList:
        """List issues by number and title, oldest first."""
        return issues.find(state)

    @server.tool(title="Read an issue", annotations=READS)
    async def get_issue(number: Number) -> Issue:
        """Read one issue, with its comments."""
        return issues.get(number)

    @server.tool(title="Create an issue", annotations=ADDS)
    async def create_issue(title: Title, body: Body = "") -> Issue:
        """Open a new issue."""
        _require_write_scope()
        return issues.create(title, body)

    @server.tool(title="Comment on an issue", annotations=ADDS)
    async def add_comment(number: Number, body: Comment) -> Issue:
        """Add a comment to an issue."""
        _require_write_scope()
        return issues.comment(number, body)

    @server.tool(title="Close an issue", annotations=CHANGES)
    async def close_issue(number: Number) -> Issue:
        """Close an issue."""
        _require_write_scope()
        return issues.close(number)

    return server

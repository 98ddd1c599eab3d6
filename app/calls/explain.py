"""What would happen to a call. Nothing is sent, and no hook runs."""

from app.calls import verdicts
from app.calls.models import BUILT_IN
from app.catalog import service as catalog
from app.catalog.service import ToolInfo
from app.connections import service as connections
from app.connections.models import Connection
from app.core import validation
from app.core.db.models import Owner
from app.core.db.session import Session
from app.core.errors import Invalid, NotFound
from app.core.runtime import Runtime
from app.policy.schemas import Explanation, MatchedRule, Question
from app.policy.service import Subject, naming


async def explain(rt: Runtime, owner: Owner, question: Question) -> Explanation:
    name, _, own_name = question.tool.partition(".")
    if not (name and own_name):
        raise Invalid("invalid_tool_name", "Name the tool as CONNECTION.TOOL, such as `tracker.list_issues`.")
    connection, tool = await _find(rt, owner, name, own_name)
    subject = Subject(owner, connection, tool, question.arguments, question.agent, question.session_id)
    faults = validation.problems(tool.input_schema, question.arguments)

    def weigh(session: Session) -> Explanation:
        matched = [MatchedRule.model_validate(each, from_attributes=True) for each in naming(rt, session, subject)]
        verdict = verdicts.decide(rt, session, subject, None)
        return Explanation(**vars(verdict), changed=subject.tool.changed, matched=matched, argument_problems=faults)

    return await rt.db.read(weigh)


async def _find(rt: Runtime, owner: Owner, name: str, own_name: str) -> tuple[Connection, ToolInfo]:
    if name == BUILT_IN:
        # A host tool may have any name, and a built-in tool's schema depends on its run.
        unknown = {"input_schema": {"type": "object"}, "read_only": False}
        return verdicts.built_in_connection(owner), verdicts.built_in_tool(own_name, unknown)
    connection = await connections.named(rt, owner.user_id, name)
    if connection is None:
        raise NotFound("unknown_connection", f"There is no connection `{name}`. GET /v1/connections lists them.")
    is_reading = own_name in catalog.READING_METHODS
    tool = ToolInfo.reading(own_name) if is_reading else await catalog.find(rt, connection, own_name)
    if tool is None:
        raise NotFound(
            "unknown_tool", f"`{name}` has no tool `{own_name}`. GET /v1/connections/{connection.id}/tools lists them."
        )
    return connection, tool

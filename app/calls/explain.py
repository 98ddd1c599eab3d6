"""What would happen to a call. Nothing is sent, and no hook runs."""

from functools import partial

from app.calls import authorization, flow
from app.calls.deps import CallServices
from app.calls.models import BUILT_IN
from app.catalog.definitions import READING_METHODS, ToolInfo
from app.connections import service as connections
from app.connections.models import Connection
from app.core.db.models import Owner
from app.core.errors import Invalid, NotFound
from app.core.process_pool import TooComplex
from app.dataflow.store import FlowScope, root_session
from app.policy import service as policy
from app.policy.deps import PolicyServices
from app.policy.engine import FindAgent
from app.policy.schemas import Explanation, MatchedRule, Question
from app.policy.service import Subject, matching_rules


async def explain(
    services: CallServices, owner: Owner, question: Question, find_agent: FindAgent, *, credential_id: str | None = None
) -> Explanation:
    """Without a session, `after` goes by what that credential has read."""
    name, _, own_name = question.tool.partition(".")
    if not (name and own_name):
        raise Invalid("invalid_tool_name", "Name the tool as CONNECTION.TOOL, such as `tracker.list_issues`.")
    connection, tool = await _find(services, owner, name, own_name)
    try:
        faults = await services.validator.problems_for_server(
            owner.user_id, tool.input_schema, question.arguments, tool.digest
        )
    except TooComplex as error:
        faults = [f"checking them {error.reason}"]

    ids, agent_name = (owner.user_id, owner.team_id), question.agent
    agent = await services.db.read(lambda session: find_agent(session, *ids, agent_name)) if agent_name else None
    subject = Subject(owner, connection, tool, question.arguments, agent, question.session_id)
    cache = services.access_cache
    access = await cache.verified(owner.user_id)
    rules = await cache.rules(access, session_id := question.session_id)
    root = await services.db.read(partial(root_session, session_id=session_id)) if session_id else None
    subject = flow.with_flow(services, access, subject, FlowScope(owner.user_id, root, credential_id))
    matched = [
        MatchedRule.model_validate(each, from_attributes=True) for each in matching_rules(services, rules, subject)
    ]
    verdict = await authorization.decide(services, rules, subject)
    origins = await policy.origins(services, subject)
    return Explanation(
        **vars(verdict), origins=origins, changed=subject.tool.changed, matched=matched, argument_problems=faults
    )


async def _find(services: PolicyServices, owner: Owner, name: str, own_name: str) -> tuple[Connection, ToolInfo]:
    if name == BUILT_IN:
        # A host tool may have any name, and a built-in tool's schema depends on its run.
        unknown = {"input_schema": {"type": "object"}, "read_only": False}
        return authorization.built_in_connection(owner), authorization.built_in_tool(own_name, unknown)
    connection = await connections.named(services.db, owner.user_id, name)
    if connection is None:
        raise NotFound("unknown_connection", f"There is no connection `{name}`. GET /v1/connections lists them.")
    is_reading = own_name in READING_METHODS
    tool = ToolInfo.reading(own_name) if is_reading else await services.catalog.find(connection, own_name)
    if tool is None:
        raise NotFound(
            "unknown_tool", f"`{name}` has no tool `{own_name}`. GET /v1/connections/{connection.id}/tools lists them."
        )
    return connection, tool

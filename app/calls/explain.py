"""What would happen to a call. Nothing is sent, and no hook runs."""

from dataclasses import dataclass, replace
from functools import partial

from sqlmodel import Session, col, select

from app.auth import team_users, teams
from app.auth.principal import Principal
from app.calls import authorization, flow
from app.calls.access import Access
from app.calls.deps import CallServices
from app.calls.models import BUILT_IN
from app.catalog import pins
from app.catalog.definitions import READING_METHODS, ToolInfo
from app.catalog.models import Tool
from app.connections.addresses import is_same_server, is_same_url, url_of
from app.connections.credentials import ServerCredentials, choose_server
from app.connections.models import Connection
from app.core.db.models import Owner
from app.core.errors import Invalid, NotFound
from app.core.ids import new_id
from app.core.masking import mask_url
from app.core.process_pool import TooComplex
from app.dataflow.store import FlowScope, Read, has_session, root_session
from app.policy import flow as flow_rules
from app.policy import service as policy
from app.policy.engine import FindAgent
from app.policy.rules import show_after
from app.policy.schemas import Explanation, MatchedRule, Question, ToolRef
from app.policy.service import Subject, matching_rules
from app.policy.stored_rules import RuleCache

_NEW_CONNECTION = "(not-connected)"
"""The name of a connection that a `server` stands in for. No real one can have it."""
_NO_SESSION = "(none)"
_MAX_LISTINGS_COMPARED = 50
_SHOWN_AS_STORED = ("id", "level", "agent", "agent_id", "server", "tool", "effect")


@dataclass(frozen=True)
class _Asked:
    """Whom a question is about."""

    owner: Owner
    access: Access
    is_caller: bool


async def explain(
    services: CallServices, principal: Principal, question: Question, find_agent: FindAgent
) -> Explanation:
    asked = await _whom(services, principal, question)
    owner, access = asked.owner, asked.access
    connection, own_name = _connection(services, asked, question)
    known_tool = await _definition(services, principal, connection, own_name)
    tool = known_tool or authorization.built_in_tool(own_name, {"input_schema": {"type": "object"}, "read_only": False})
    try:
        faults = await services.validator.problems_for_server(
            owner.user_id, tool.input_schema, question.arguments, tool.digest
        )
    except TooComplex as error:
        faults = [f"checking them {error.reason}"]

    ids, agent_name = (owner.user_id or None, owner.team_id), question.agent
    agent = await services.db.read(lambda session: find_agent(session, *ids, agent_name)) if agent_name else None
    subject = Subject(owner, connection, tool, question.arguments, agent, question.session_id)
    subject = await _with_past(services, principal, asked, subject, question.after)
    # With a cache of its own, since a stand-in's policy must not stay in the shared one.
    rules = replace(await services.access_cache.rules(access, question.session_id), tool_policies={})
    matching = matching_rules(services, rules, subject)
    met = (await flow_rules.facts_for(rules, matching, subject.arguments, subject.flow)).met
    # Such a rule may name a server that is listed for other teams only.
    is_hidden = connection.name == _NEW_CONNECTION and not principal.is_admin
    verdict = await authorization.decide(services, rules, subject)
    return Explanation(
        **vars(verdict),
        origins=await policy.origins(services, subject),
        changed=tool.changed,
        tool_known=known_tool is not None or connection.id == BUILT_IN,
        matched=[
            MatchedRule(
                **{name: getattr(each, name) for name in _SHOWN_AS_STORED},
                after=show_after(each, None if principal.is_admin else rules.servers),
                after_holds=None if each.after is None else each.id in met,
                trusted_keys=list(each.trusted_keys),
            )
            for each in matching
            if not (is_hidden and each.is_for_other_server)
        ],
        argument_problems=faults,
    )


async def _whom(services: CallServices, principal: Principal, question: Question) -> _Asked:
    own, cache = principal.owner, services.access_cache
    if question.user is None and question.team is None and (own or question.server is None):
        return _Asked(owner := principal.acting(), await cache.verified(owner.user_id), is_caller=True)
    if own and question.user in (own.user, own.user_id) and question.team in (None, own.team):
        return _Asked(own, await cache.verified(own.user_id), is_caller=True)
    principal.require_any_admin()
    if question.user is None:
        return await services.db.read(partial(_new_member, services, principal, principal.team_named(question.team)))
    user = await team_users.get(services.db, principal, question.user)
    if question.team not in (None, user.team, user.team_id):
        raise Invalid("team_conflict", "That user is not in that team. Give `user` alone, or `team` alone.")
    return _Asked(user.owner, await cache.verified(user.id), is_caller=False)


def _new_member(services: CallServices, principal: Principal, name: str | None, session: Session) -> _Asked:
    """A user of that team, or of none, who has no rules or connections of their own."""
    team = teams.find(session, principal, name) if name else None
    owner = Owner(team.id, team.id, "", team.name) if team else Owner("", None, "", None)
    access = services.access_cache.read(owner.user_id, None, session)
    rules = RuleCache().load(services, session, owner.user_id, owner.team_id)
    return _Asked(owner, replace(access, rules=rules), is_caller=False)


def _connection(services: CallServices, asked: _Asked, named: Question | ToolRef) -> tuple[Connection, str]:
    """With the tool's own name."""
    name, _, own_name = ("", "", named.tool) if named.server else named.tool.partition(".")
    if not ((name or named.server) and own_name):
        detail = "Name the tool as CONNECTION.TOOL, such as `tracker.list_issues`, or give `server` and its own name."
        raise Invalid("invalid_tool_name", detail)
    if BUILT_IN in (name, named.server):
        return authorization.built_in_connection(asked.owner), own_name
    if named.server:
        return _connection_to(services, asked, named.server), own_name
    if (connection := asked.access.connection_named(name)) is None:
        advice = "GET /v1/connections lists them. Or give `server` and the tool's own name."
        raise NotFound("unknown_connection", f"There is no connection `{name}`. {advice}")
    return connection, own_name


def _connection_to(services: CallServices, asked: _Asked, server: str) -> Connection:
    """The user's own, or else one that is not stored, as they would get by connecting now."""
    given = (server, None) if "://" in server else (None, server)
    chosen = choose_server(services, asked.access.rules.servers, *given)
    stand_in = Connection(
        id=new_id("conn"),
        name=_NEW_CONNECTION,
        status="connected",
        server=chosen.server,
        server_id=chosen.server_id,
        url=chosen.url and mask_url(chosen.url),
        **asked.owner.columns,
    )
    services.sealer.put(stand_in, "access", ServerCredentials(url=chosen.url).model_dump_json())
    own = [each for each in asked.access.connections.values() if is_same_server(services, stand_in, each)]
    return max(own, key=lambda each: is_same_url(url_of(services.sealer, each), chosen.url), default=stand_in)


async def _definition(
    services: CallServices, principal: Principal, connection: Connection, name: str
) -> ToolInfo | None:
    """None for a built-in or host tool, whose schema depends on its run, and for one that nobody has listed."""
    if connection.id == BUILT_IN:
        return None
    if name in READING_METHODS:
        return ToolInfo.reading(name)
    if connection.name == _NEW_CONNECTION:
        return await services.db.scan(partial(_as_listed_for_others, services, principal, connection, name))
    if (tool := await services.catalog.find(connection, name)) is None:
        listing = f"GET /v1/connections/{connection.id}/tools"
        raise NotFound("unknown_tool", f"`{connection.name}` has no tool `{name}`. {listing} lists them.")
    return tool


def _as_listed_for_others(
    services: CallServices, principal: Principal, stand_in: Connection, name: str, session: Session
) -> ToolInfo | None:
    offers = select(Tool).where(Tool.connection_id == Connection.id, Tool.name == name, Tool.offered).exists()
    alike = select(Connection).filter_by(server=stand_in.server, server_id=stand_in.server_id)
    newest = alike.where(principal.owns(Connection), offers).order_by(col(Connection.id).desc())
    for connection in session.exec(newest.limit(_MAX_LISTINGS_COMPARED)).all():
        if is_same_server(services, stand_in, connection) and (tool := pins.current(session, connection.id, name)):
            return replace(tool, changed=False)  # A first connection accepts what it sees.
    return None


async def _with_past(
    services: CallServices, principal: Principal, asked: _Asked, subject: Subject, after: ToolRef | None
) -> Subject:
    """Without a session or `after`, the past is that of the caller's credential, if they ask for themselves."""
    user_id, access, root = asked.owner.user_id, asked.access, _NO_SESSION if after else None
    if session_id := subject.session_id:
        team = principal.managed_team or principal.key_team
        if not await services.db.read(partial(has_session, user_id, team.id if team else None, session_id)):
            raise NotFound.of("session")
        root = await services.db.read(partial(root_session, session_id=session_id))
    supposed = None
    if after:
        source, own_name = _connection(services, asked, after)
        supposed = Read(source.id, f"{source.name}.{own_name}")
        access = replace(
            access, connections=access.connections | ({} if source.id == BUILT_IN else {source.id: source})
        )
    scope = FlowScope(user_id, root, principal.credential_id if asked.is_caller else None)
    return flow.with_flow(services, access, subject, scope, supposed)

"""Starting, steering and cancelling runs."""

from collections.abc import Callable
from functools import partial
from typing import Any

from sqlmodel import Session, select

from app.agent.transcript import Image, UserEntry
from app.auth.principal import Principal
from app.calls.access import Access
from app.core import tracing
from app.core.db.database import Database
from app.core.db.models import Actor, Owner
from app.core.db.transaction import UserTransaction
from app.core.deps import CoreServices
from app.core.errors import Conflict, DeputizeError, Forbidden, Invalid
from app.ledger.digests import digest_strings
from app.llm.estimate import estimate_text
from app.policy.engine import AgentRef
from app.runs import (
    agent_lookup,
    lifecycle,
    needed_servers,
    person_text,
    planning,
    reading,
    tool_lists,
    transcripts,
)
from app.runs.agent_lookup import require_agent
from app.runs.agents import rules, versions
from app.runs.audience import Audience
from app.runs.deps import RunServices
from app.runs.live_text import fetch_partial_text
from app.runs.models import Agent, Conversation, Run, RunData
from app.runs.planning import fill_placeholders
from app.runs.runner import FEATURES
from app.runs.schemas import MAX_VARIABLES, AgentFields, ListNames, Plan, RunCreate, Steer
from app.runs.starting import CheckedRun
from app.runs.toolbox import check_connections
from app.usage import meter

_MAX_UNREAD = 100


async def create(services: RunServices, principal: Principal, body: RunCreate, *, id: str) -> RunData:
    """Checks the request, and starts a run unless one with this `id` exists."""
    principal.require("runs")
    owner, columns = principal.acting(), principal.requester_columns
    body = await check_rights(services.db, principal, body)

    async def attempt(access: Access) -> RunData:
        try:
            checked = await prepare(services, access, owner, principal.actor, body, id=id, **columns)
        except DeputizeError:
            await services.access_cache.require_current(access)  # A refusal must not rest on stale data.
            raise
        return await checked.submit()

    return await services.access_cache.run(owner.user_id, attempt)


async def prepare(
    services: RunServices, access: Access, owner: Owner, actor: Actor, body: RunCreate, *, id: str, **columns: Any
) -> CheckedRun:
    """Checks the request, and stores nothing.

    Only the agent fields that were set in `body` replace those of a saved agent.
    """
    plan = await _plan(services, access, owner, body)
    await planning.check(services, access, owner, plan, FEATURES)
    content = await planning.read_input(services, owner.user_id, body.input)
    images = [part.data for part in content if isinstance(part, Image)]
    digest = await services.tasks.in_thread(owner.user_id, digest_strings, "images", images) if images else None
    person_input = await person_text.read(services, owner.user_id, content, plan)
    toolbox = check_connections(services, access, plan)

    columns |= {
        "skipped_connections": toolbox.skipped,
        "warnings": toolbox.warnings,
        "traceparent": tracing.traceparent(),
    }
    return CheckedRun(
        services, access, owner, actor, id, body.session_id, body.metadata, plan, content, digest, person_input, columns
    )


async def steer(services: CoreServices, principal: Principal, id: str, body: Steer) -> RunData:
    principal.require("runs")
    run = await reading.get(services.db, principal, id)
    return await services.db.write_for(run.user_id, await prepare_steer(services, principal, run, body))


async def prepare_steer(
    services: CoreServices, principal: Principal, found: Run, body: Steer
) -> Callable[[UserTransaction], RunData]:
    principal.require_may_act_for(found)
    require_agent(principal, found.agent_id)
    content = await planning.read_input(services, found.user_id, body.input)
    id, entry = found.id, UserEntry(content=content, origin="steer")
    max_bytes = services.settings.max_run_body_bytes
    person_input = await person_text.read(services, found.user_id, content)

    def post(tx: UserTransaction) -> Run:
        run = tx.get_one(Run, id)
        if run.finished_at is not None or Plan.model_validate(run.plan).job:
            raise Conflict("run_finished", "This run takes no more turns. Start another in its session.")
        count, size = transcripts.measure_unread(tx, id)
        if count >= _MAX_UNREAD or size >= max_bytes:
            detail = (
                f"The run has {_MAX_UNREAD} messages to read, or {max_bytes:,} bytes of them "
                "(DEPUTIZE_MAX_RUN_BODY_BYTES). Wait for its next turn."
            )
            raise Conflict("too_many_messages", detail)
        transcripts.post_message(tx, run, entry)
        person_input.record(tx, run.session_id)
        lifecycle.record(tx, "run.steered", run, principal.actor, content={"input": entry.model_dump()["content"]})
        return run

    return post


async def cancel(services: RunServices, principal: Principal, id: str) -> Run:
    principal.require("runs")
    found = await reading.get(services.db, principal, id)
    text = await fetch_partial_text(services, found)

    def end(tx: UserTransaction) -> Run:
        if text:
            # The worker stores its own estimate only every few seconds.
            price = partial(services.providers.prices.cost, text.model)
            meter.raise_output(tx, text.attempt_id, estimate_text(text.text + text.thinking), price)
        lifecycle.cancel(tx, run := tx.get_one(Run, id), principal.actor, partial=text)
        return run

    return await services.db.write_for(found.user_id, end)


async def check_rights(db: Database, principal: Principal, body: RunCreate) -> RunCreate:
    """Checks a token's limits. Returns the request with its agent's id, so that what was checked is what runs.

    In a session, it also gets the variables that the last run of the same agent had.
    """
    agent, variables = await db.read(partial(_requested_agent, principal.acting(), body)) if body.agent else (None, {})
    require_agent(principal, agent.id if agent else None)
    overridden = body.model_fields_set & set(AgentFields.model_fields)
    if agent and body.agent_version not in (None, agent.version):
        overridden.add("agent_version")
    if principal.agents is not None and overridden:
        raise Forbidden(
            "override_not_allowed", f"This token cannot change an agent's fields. Leave out `{min(overridden)}`."
        )
    if body.agent is None:
        if body.agent_version:
            raise Invalid("invalid_request", "`agent_version` needs `agent`. Name the agent too.")
        return body
    if agent is None:
        raise agent_lookup.not_found(body.agent)

    def require_rights(session: Session) -> None:
        versions.require_may_run(session, principal, agent, body.agent_version)
        rules.require_right_to_change(session, principal, agent, body.model_fields_set)

    await db.read(require_rights)
    inherited = {} if "instructions" in overridden else variables
    return body.model_copy(update={"agent": agent.id, "variables": inherited | body.variables})


def _requested_agent(owner: Owner, body: RunCreate, session: Session) -> tuple[Agent | None, dict[str, str]]:
    """The agent, and the variables of the session's last run if that was a run of the same agent."""
    conversation = None
    if body.session_id:
        conversation = session.exec(select(Conversation).filter_by(id=body.session_id, user_id=owner.user_id)).first()
    latest = session.get(Run, conversation.latest_run_id) if conversation and conversation.latest_run_id else None
    earlier = AgentRef.of(latest.agent, latest.agent_id) if latest else None
    agent = agent_lookup.look_up_again(session, Audience.of(owner), body.agent or "", earlier)
    if agent is None or latest is None or latest.agent_id != agent.id:
        return agent, {}
    # Each run inherits the last one's variables, so without a limit here they would pile up.
    kept = [(name, value) for name, value in latest.plan.get("variables", {}).items() if name not in body.variables]
    return agent, dict(kept[: MAX_VARIABLES - len(body.variables)])


def _saved_fields(owner: Owner, body: RunCreate, session: Session) -> dict[str, Any]:
    live = agent_lookup.look_up(session, Audience.of(owner), body.agent or "")
    if live is None:
        raise agent_lookup.not_found(body.agent or "")
    agent, warnings = live, []
    if body.agent_version in (None, live.version):
        references = agent_lookup.references_of(session, live)
    else:
        version = versions.usable(session, live, body.agent_version)
        agent, references = version.agent, agent_lookup.as_references(live, version.references)
        if agent.rules != rules.in_force(session, [live])[live.id]:
            detail = f"Version {agent.version} has other rules than the live one, whose rules bind this run."
            warnings.append({"code": "live_rules", "detail": detail})
    return agent.fields | {
        "agent": agent.name,
        "agent_id": agent.id,
        "agent_version": agent.version,
        "references": {field: each for field, each in references.items() if field not in body.model_fields_set},
        "list_names": tool_lists.names_of(agent),
        "server_refs": needed_servers.of_agent(agent),
        "warnings": warnings,
    }


async def _plan(services: RunServices, access: Access, owner: Owner, body: RunCreate) -> Plan:
    names_version = access.rules.names.version
    fields = tool_lists.with_origins(body.model_dump(include=body.model_fields_set & set(AgentFields.model_fields)))
    own_lists = {field: ListNames(version=names_version) for field in tool_lists.FIELDS if field in fields}
    if body.agent:
        fields = await services.db.read(partial(_saved_fields, owner, body)) | fields
    fields |= {"list_names": fields.get("list_names", {}) | own_lists, "names_version": names_version}
    # Without variables, a run's own instructions are no template, and may hold any braces.
    if body.variables or (body.agent and "instructions" not in body.model_fields_set):
        fields["instructions"] = fill_placeholders(
            fields.get("instructions", ""), body.variables, limit=services.settings.max_body_bytes
        )
    fields["model"] = services.providers.choose(fields.get("model"), access.team_keys)
    if "servers" in body.model_fields_set:
        fields["server_refs"] = needed_servers.bind(access.rules.servers, body.servers)
    needed_servers.require_listed(access.rules.servers, fields.get("server_refs", ()))
    wait_seconds = 0 if body.on_wait == "deny" else body.expires_in or services.settings.approval_seconds
    return Plan(**fields, wait_seconds=wait_seconds, variables=body.variables)

"""Rules, as the API offers them."""

import re
from typing import Any

from app.auth import users
from app.auth.principal import Principal
from app.core import jsontext, validation
from app.core.db.listing import Listing, equal, page
from app.core.db.models import Owner
from app.core.db.transaction import Tx
from app.core.errors import Invalid
from app.core.ids import new_id
from app.core.runtime import Runtime
from app.core.shapes import Page
from app.policy import lint, store
from app.policy.models import DEPLOYMENT, Rule
from app.policy.options import server_name
from app.policy.schemas import Level, RuleCreate, RuleCreated, RulePublic

MOST_RULES = 1000
"""For one user, one team, or the deployment. Every call is held against each."""

_LARGEST_SCHEMA = 16_000


def require_author(principal: Principal, body: RuleCreate) -> Owner | None:
    """The user whose rule it is, or None for an admin's."""
    principal.require("approvals")
    level = _level(body)
    if level in ("team", "deployment") or body.team is not None:
        principal.require_admin()
        return None
    return principal.owner if level == "agent" and principal.is_admin else principal.acting()


async def create(rt: Runtime, principal: Principal, body: RuleCreate) -> RuleCreated:
    owner = require_author(principal, body)
    given = terms(rt, body, owner)

    def add(tx: Tx) -> Rule:
        whose: dict[str, Any]
        if owner:
            whose = owner.columns | {"scope": owner.user_id}
        else:
            team_id = body.team and users.team_id(tx, body.team)
            whose = {"scope": team_id or DEPLOYMENT, "team_id": team_id, "team": body.team}
        if len(store.written(tx, whose["scope"])) >= MOST_RULES:
            raise Invalid("too_many_rules", f"The limit is {MOST_RULES:,} rules. Delete some, or join them with `*`.")
        rule = Rule(id=new_id("rule"), **whose, **given)
        store.add(tx, rule, principal.actor)
        return rule

    rule = await rt.db.write(add, lock=owner.user_id if owner else users.DIRECTORY)
    return RuleCreated(**dict(show(rule)), warnings=await lint.warnings(rt, rule))


async def get(rt: Runtime, principal: Principal, id: str) -> Rule:
    principal.require("approvals", "tools")
    return await rt.db.read(lambda session: principal.find(session, Rule, id))


async def list_all(
    rt: Runtime, principal: Principal, listing: Listing, *, level: Level | None, agent: str | None
) -> Page[RulePublic]:
    principal.require("approvals", "tools")
    return await page(rt.db, Rule, listing, principal.owns(Rule), *equal(Rule, level=level, agent=agent), show=show)


async def delete(rt: Runtime, principal: Principal, id: str) -> None:
    principal.require("approvals")

    def remove(tx: Tx) -> None:
        store.remove(tx, principal.find(tx, Rule, id), principal.actor)

    await rt.db.write(remove, lock=(await get(rt, principal, id)).user_id or users.DIRECTORY)


def show(rule: Rule) -> RulePublic:
    remember = rule.connection_id and ("session" if rule.session_id else "always")
    return RulePublic.model_validate(rule.model_dump() | {"remember": remember})


def _level(body: RuleCreate) -> Level:
    return body.level or ("agent" if body.agent else "team" if body.team else "user")


def terms(rt: Runtime, body: RuleCreate, owner: Owner | None) -> dict[str, Any]:
    level = _level(body)
    if (level == "agent") != (body.agent is not None):
        raise _invalid("An agent rule needs `agent`, and no other level takes it.")
    if level != "agent" and (level == "team") != (body.team is not None):
        raise _invalid("A team rule needs `team`. Only team and agent rules take it.")
    if body.approver == "team" and body.effect != "ask":
        raise _invalid("`approver` says who is asked, so it needs `effect: ask`.")
    if owner is None and body.server is None:
        raise _invalid("Users choose connection names, so this rule needs a `server` (or `*`) and the tool's own name.")
    if limits := body.arguments:
        _check_schema("arguments.schema", limits.values)
        if limits.allowed_keys is not None and not set(limits.required_keys or ()) <= set(limits.allowed_keys):
            raise _invalid("No call could pass, since `required_keys` has a key that `allowed_keys` lacks. Add it.")
    _check_schema("when", body.when)
    return body.model_dump(include={"effect", "approver", "agent"}) | {
        "level": level,
        "tool": re.sub(r"\*+", "*", body.tool),
        "server": body.server and server_name(rt, body.server),
        "arguments": limits and limits.model_dump(exclude_none=True),
        "when": body.when,
    }


def _check_schema(field: str, schema: dict[str, Any] | None) -> None:
    if schema is None:
        return
    if len(jsontext.dumps(schema)) > _LARGEST_SCHEMA:
        raise _invalid(f"`{field}` is over {_LARGEST_SCHEMA:,} characters. Split the rule.")
    try:
        validation.check_schema(schema, strict=True)
    except Invalid as error:
        raise Invalid(error.code, f"Fix `{field}`. {error.detail}") from None


def _invalid(detail: str) -> Invalid:
    return Invalid("invalid_rule", detail)

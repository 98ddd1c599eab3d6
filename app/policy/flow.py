"""The parts of a verdict that depend on what a call's session has read: `after`, `trusted_keys`, and the default."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from app.connections.addresses import Address, origin_of
from app.connections.listed_servers import ServerList, ServerMatch
from app.core.jsontext import Json
from app.dataflow.service import CallFlow, Risk
from app.dataflow.store import Read
from app.policy.deps import PolicyOptions
from app.policy.engine import CachedRule, FlowFacts, Verdict
from app.policy.patterns import BUILT_IN, matches, matches_qualified
from app.policy.stored_rules import UserRules

MAX_HOSTS = 20
"""How many one approval can remember."""

_MAX_HOST_CHARS = 260
_PLAIN_HOST = re.compile(r"[a-z0-9_.-]+(:\d+)?")


class _PastServer(NamedTuple):
    """Stands in for the `ServerMatch` of a connection that has no row: a deleted one, or the built-in tools'."""

    servers: ServerList
    address: Address | None
    """None once it has been forgotten, when it may have been any server."""

    def is_named(self, name: str, id: str | None = None) -> bool:
        return name == "*" or (self.address is not None and (id or name) in (self.address.server, self._origin))

    def may_reach(self, name: str, id: str | None = None, url: str | None = None) -> bool:
        if self.address is None or self.is_named(name, id):
            return True
        entry = self.servers.named(name)
        meant = url or (entry.settings.url if entry else None)
        return meant is not None and origin_of(meant) == self._origin

    @property
    def _origin(self) -> str | None:
        return origin_of(self.address.url) if self.address and self.address.url else None


async def facts_for(
    rules: UserRules, matching: Sequence[CachedRule], arguments: Json, flow: CallFlow | None
) -> FlowFacts:
    keys = {key for rule in matching for key in rule.trusted_keys}
    if flow is None:
        return FlowFacts({}, keys & arguments.keys())
    waiting = [rule for rule in matching if rule.after is not None]
    met = rules_met(flow, rules, waiting, await flow.reads()) if waiting else {}
    whose = "this session" if flow.scope.session_id else "this credential, in the last hour,"
    since = {id: f"{whose} has read {_describe(read)}" for id, read in met.items()}
    return FlowFacts(since, await flow.untrusted_keys(keys))


def rules_met(
    flow: CallFlow, rules: UserRules, waiting: Iterable[CachedRule], reads: Sequence[Read]
) -> dict[str, Read]:
    """The rules whose `after` holds, by id, each with the first read that meets it."""
    servers = {id: _server_of(flow, rules, id) for id in {read.connection_id for read in reads}}
    met: dict[str, Read] = {}
    for rule in waiting:
        for read in reads:
            if is_source(rule, servers[read.connection_id], read.tool, if_in_doubt=rule.effect != "allow"):
                met[rule.id] = read
                break
    return met


def is_source(rule: CachedRule, server: ServerMatch | _PastServer, tool: str, *, if_in_doubt: bool = False) -> bool:
    """Whether the rule's `after` names this CONNECTION.TOOL, which is empty if it is not known."""
    after, own_name = rule.after or {}, tool.partition(".")[2]

    def is_named(terms: Json) -> bool:
        if not (matches(terms.get("tool", "*"), own_name) if tool else if_in_doubt):
            return False
        name, id = terms.get("server", "*"), terms.get("server_id")
        return server.may_reach(name, id, terms.get("server_url")) if if_in_doubt else server.is_named(name, id)

    if is_named(after) or ("bound" in after and is_named(after["bound"])):
        return True
    # A connection's name may since have passed to another server.
    is_by_name = "server" not in after and (if_in_doubt or tool.startswith(f"{BUILT_IN}."))
    return is_by_name and matches_qualified(after.get("tool", "*"), tool)


def is_operators_host(options: PolicyOptions, host: str) -> bool:
    """`*.example.com` covers `example.com` too. A malformed host is left out, since clients differ on it."""
    if "*" in options.trusted_hosts or host in options.trusted_hosts:
        return True
    return _PLAIN_HOST.fullmatch(host) is not None and any(matches(each, f".{host}") for each in options.trusted_hosts)


def ask_about(risk: Risk) -> Verdict:
    hosts = dict.fromkeys(address.host or "" for address in risk.addresses)
    if risk.made_up:
        what = f"holds an address on {_shown(risk.made_up.host or '')} that came from no person and no result"
    elif hosts:
        what = f"would send text that no person wrote to {_shown(next(iter(hosts)))}, an address that no person named"
    else:
        what = "has arguments that are too large or too deeply encoded to be searched for addresses"
    reason = f"The call could leak data: this session has read {_describe(risk.read)}, and the call {what}."
    return Verdict("ask", reason, new_hosts=tuple(filter(_can_be_remembered, hosts))[:MAX_HOSTS])


def _server_of(flow: CallFlow, rules: UserRules, connection_id: str) -> ServerMatch | _PastServer:
    if connection := flow.connections.get(connection_id):
        return ServerMatch(flow.services.sealer, rules.servers, connection)
    address = Address(BUILT_IN, None) if connection_id == BUILT_IN else rules.names.addresses.get(connection_id)
    return _PastServer(rules.servers, address)


def _describe(read: Read) -> str:
    if read.tool == f"{BUILT_IN}.input":
        return "an uploaded image"
    return f"from {_shown(read.tool)}" if read.tool else "a memory whose sources are not known"


def _can_be_remembered(host: str) -> bool:
    return len(host) <= _MAX_HOST_CHARS and host.isprintable() and "\\" not in host


def _shown(text: str) -> str:
    """A stranger may have chosen it, so it must not pass for the rest of our sentence."""
    plain = "".join(each for each in text[-100:] if each.isprintable() and each not in "` ")
    return f"`{'…' if len(text) > 100 else ''}{plain}`"

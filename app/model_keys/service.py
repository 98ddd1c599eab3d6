"""Saves, shows and deletes teams' model keys, and opens one for a request."""

import json
import re
import secrets
from dataclasses import asdict
from functools import partial
from urllib.parse import urlsplit

from sqlalchemy import bindparam
from sqlmodel import Session, col, select

from app.auth import teams
from app.auth.models import Team
from app.auth.principal import Principal
from app.core.db import precompiled
from app.core.db.database import Database
from app.core.db.transaction import Transaction
from app.core.deps import CoreServices
from app.core.errors import Invalid, NotFound
from app.core.ids import new_id, now
from app.core.masking import is_masked, mask_url
from app.core.outbound import Outbound
from app.core.schemas import Page
from app.ledger import service as ledger
from app.llm import keys
from app.llm.providers import (
    BUILT_IN,
    ModelProvider,
    ProviderDirectory,
    TeamKey,
    base_of,
    public_url,
    require_installed,
)
from app.model_keys.models import ModelKey
from app.model_keys.schemas import ModelKeyPublic, ModelKeyPut, ModelProviderPublic

CHANGED = "model_keys_changed"
"""Tells every process to drop what it has cached of the team's users, since a turn does not check versions."""

_MIN_LENGTH_FOR_HINT = 20
_BEDROCK_HOST = re.compile(r"bedrock-runtime(?:-fips)?\.([a-z0-9-]{2,40})\.")
_PROVIDERS_OF_TEAM = select(col(ModelKey.provider)).where(col(ModelKey.team_id) == bindparam("of"))
_OF_PROVIDER = select(ModelKey).where(
    col(ModelKey.team_id) == bindparam("of"), col(ModelKey.provider) == bindparam("name")
)


def providers_of(session: Session, team_id: str | None) -> frozenset[str]:
    """The providers that the team has a key for."""
    rows = precompiled.execute(session, _PROVIDERS_OF_TEAM, {"of": team_id}) if team_id else ()
    return frozenset(provider for (provider,) in rows)


async def open_key(services: CoreServices, team_id: str, provider: str) -> TeamKey | None:
    row = await services.db.read(partial(_row, team_id, provider))
    return TeamKey(**json.loads(services.sealer.get(row, "secret"))) if row else None


async def put(
    services: CoreServices, directory: ProviderDirectory, principal: Principal, team: str, name: str, body: ModelKeyPut
) -> ModelKeyPublic:
    await services.db.read(lambda session: teams.find(session, principal, team))
    if (provider := directory.providers.get(name)) is None:
        raise Invalid("unknown_provider", f"There is no such provider. Use one of: {', '.join(directory.providers)}.")
    key = _checked(services.outbound, directory, provider, body)
    shown = {"hint": _hint(key.api_key), "base_url": mask_url(key.base_url), "region": key.region or None}

    def save(tx: Transaction) -> ModelKeyPublic:
        owner = teams.require_active(teams.find(tx, principal, team))
        row = _row(owner.id, name, tx) or ModelKey(id=new_id("mkey"), team_id=owner.id, team=owner.name, provider=name)
        row.sqlmodel_update(shown | {"updated_at": now()})
        services.sealer.put(row, "secret", json.dumps(asdict(key)))
        tx.add(row)
        _announce(tx, "model_key.saved", row, owner, principal)
        return ModelKeyPublic.model_validate(row)

    return await services.db.write(save, lock=teams.DIRECTORY_LOCK)


async def get(db: Database, principal: Principal, team: str, provider: str) -> ModelKeyPublic:
    row = await db.read(lambda session: _find(session, teams.find(session, principal, team), provider))
    return ModelKeyPublic.model_validate(row)


async def list_all(db: Database, principal: Principal, team: str) -> Page[ModelKeyPublic]:
    def read(session: Session) -> list[ModelKeyPublic]:
        rows = select(ModelKey).filter_by(team_id=teams.find(session, principal, team).id)
        return [ModelKeyPublic.model_validate(row) for row in session.exec(rows.order_by(ModelKey.provider))]

    return Page(data=await db.read(read))


async def remove(db: Database, principal: Principal, team: str, provider: str) -> None:
    """A suspended team's key can be deleted too."""
    principal.require_any_admin()

    def drop(tx: Transaction) -> None:
        owner = teams.find(tx, principal, team)
        tx.delete(row := _find(tx, owner, provider))
        _announce(tx, "model_key.deleted", row, owner, principal)

    await db.write(drop, lock=teams.DIRECTORY_LOCK)


async def list_providers(
    db: Database, directory: ProviderDirectory, principal: Principal, *, with_unavailable: bool
) -> Page[ModelProviderPublic]:
    if with_unavailable:
        principal.require_any_admin()
    theirs = await db.read(lambda session: providers_of(session, principal.team.id if principal.team else None))

    def show(provider: ModelProvider) -> ModelProviderPublic:
        url = _default_url(directory, provider, "") if principal.is_any_admin else ""
        return ModelProviderPublic(
            name=provider.name,
            api=provider.api,
            billed_to="team" if provider.name in theirs else "deployment" if directory.is_set_up(provider) else None,
            default_model=provider.default_model and f"{provider.name}:{provider.default_model}",
            default_base_url=mask_url(url) or None,
        )

    return Page(data=[each for each in map(show, directory.providers.values()) if each.billed_to or with_unavailable])


def _checked(outbound: Outbound, directory: ProviderDirectory, provider: ModelProvider, body: ModelKeyPut) -> TeamKey:
    api, key, region = provider.api, body.api_key, body.region or ""
    require_installed(api, has_key=True)
    if region and api not in ("bedrock", "vertex"):
        raise Invalid("invalid_model_key", f"`{provider.name}` has no regions. Leave `region` out.")
    if api == "bedrock" and not region and (in_url := _BEDROCK_HOST.search(body.base_url or "")):
        region = in_url[1]
    _require_right_maker(provider, key, body.base_url or _default_url(directory, provider, region), bool(body.base_url))
    if keys.is_json(key):
        outbound.check_url(keys.service_account(key).token_uri)
    elif not re.fullmatch(r"[!#-&(-~]+", key):
        raise Invalid(
            "invalid_model_key", "`api_key` holds a space, a quote or another character that no key has. Copy it alone."
        )
    if api == "bedrock" and re.fullmatch("A[KS]IA[A-Z0-9]{16}", key):
        raise Invalid("invalid_model_key", "That is only an access key's id. Give `ACCESS_KEY_ID:SECRET`.")
    if api == "bedrock" and not region and (keys.aws_key(key) or not body.base_url):
        raise Invalid("invalid_model_key", "Bedrock needs a `region`, such as us-east-1.")
    if not (url := body.base_url or _default_url(directory, provider, region)):
        raise Invalid("invalid_model_key", f"A key for `{provider.name}` needs a `base_url`: your own endpoint's.")
    return TeamKey(key, _checked_url(outbound, provider, url), region, secrets.token_hex(6))


def _default_url(directory: ProviderDirectory, provider: ModelProvider, region: str) -> str:
    """Never an address that the operator put in place of the provider's own.

    A provider that the operator named has no other address. If that takes no key, a team could use it and pay nothing.
    """
    if provider.name in BUILT_IN or provider.is_cloud:
        return public_url(provider.api, region)
    section = directory.section(provider)
    return (section.api_key and section.base_url) or ""


def _require_right_maker(provider: ModelProvider, key: str, url: str, is_own_url: bool) -> None:
    """Sending a key to another company would disclose it. A compatible server of the team's choice may take any."""
    maker = keys.maker_of(key)
    if maker is None or provider.api in maker.apis:
        return
    if provider.api == "openai-chat" and not keys.is_json(key) and (is_own_url or maker.domain in url):
        return
    places = " or ".join(f"`{api}`" for api in maker.apis) or "`openai-chat`, with its `base_url`"
    raise Invalid(
        "wrong_provider", f"That is {maker.title} key, and not one for `{provider.name}`. Save it for {places}."
    )


def _checked_url(outbound: Outbound, provider: ModelProvider, url: str) -> str:
    if not url.lower().startswith(("https://", "http://")):
        raise Invalid("address_not_allowed", "`base_url` must start with https://.")
    outbound.check_url(url)
    if is_masked(url):
        raise Invalid("invalid_url", "This URL is masked with ***. Give the real one in full.")
    parts = urlsplit(url := base_of(provider.api, url))
    if parts.query or parts.fragment:
        raise Invalid("invalid_url", "`base_url` cannot have a `?` or a `#`. Leave that part out.")
    return url


def _hint(key: str) -> str:
    if keys.is_json(key):
        return keys.service_account(key).client_email
    first = key.partition(":")[0]  # An access key's id, and not its secret.
    return f"…{first[-4:]}" if len(first) >= _MIN_LENGTH_FOR_HINT else ""


def _row(team_id: str, provider: str, session: Session) -> ModelKey | None:
    return session.exec(_OF_PROVIDER, params={"of": team_id, "name": provider}).first()


def _find(session: Session, team: Team, provider: str) -> ModelKey:
    if row := _row(team.id, provider, session):
        return row
    raise NotFound("not_found", "The team has no key for that provider.")


def _announce(tx: Transaction, kind: str, row: ModelKey, team: Team, principal: Principal) -> None:
    facts, content = {"model_key_id": row.id, "provider": row.provider}, {"base_url": row.base_url}
    ledger.record(tx, kind, actor=principal.actor, team=(team.id, team.name), facts=facts, content=content)
    tx.publish(CHANGED, {"owner_id": team.id})

"""Which client we are to a provider. Dynamic registrations are shared between the users of one issuer."""

import asyncio
import hashlib
import json
import time
from collections.abc import Sequence
from weakref import WeakValueDictionary

from sqlalchemy import delete
from sqlmodel import col, select

from app.connections.models import Registration
from app.connections.return_urls import is_loopback
from app.core.config.servers import OAuthOptions
from app.core.db.session import Session
from app.core.db.transaction import Tx
from app.core.ids import new_id
from app.core.runtime import Runtime
from app.core.settings import Settings
from app.upstream.oauth import clients
from app.upstream.oauth.clients import Application
from app.upstream.oauth.values import Client, Discovered

METADATA_PATH = "/oauth/client-metadata.json"

# A grant cannot outlive its client's secret, so one that is about to expire gets no new grants.
_SHORTEST_USEFUL_LIFE = 3600


def application(settings: Settings) -> Application:
    url = settings.client_metadata_url
    if url is None and settings.public_url.startswith("https:") and not is_loopback(settings.public_url):
        url = settings.public_url + METADATA_PATH
    return Application(settings.app_name, settings.public_url, None if url == "off" else url)


async def client_for(rt: Runtime, options: OAuthOptions, found: Discovered, scopes: Sequence[str]) -> Client:
    us, provider = application(rt.settings), found.provider
    if client := clients.without_registering(us, options, provider):
        return client
    identity = [provider.issuer, provider.token_endpoint, us.redirect_uri(provider.issuer), us.name]
    identity += [json.dumps([options.registration_params, options.token_endpoint_auth_method], default=str)]
    key = hashlib.sha256(json.dumps(identity).encode()).hexdigest()

    def stored(session: Session) -> Client | None:
        rows = session.exec(select(Registration).where(Registration.key == key).order_by(col(Registration.id).desc()))
        held = (Client.model_validate_json(rt.sealer.get(row, "client")) for row in rows.all())
        return next((client for client in held if _serves(client, scopes)), None)

    def store(tx: Tx) -> Client:
        if first := stored(tx):
            return first
        row = Registration(id=new_id("reg"), key=key)
        # A provider that narrowed the scopes would do so again, so they count as covered.
        covered = None if made.scopes is None else tuple(dict.fromkeys([*made.scopes, *wanted]))
        client = made.model_copy(update={"registration_id": row.id, "scopes": covered})
        rt.sealer.put(row, "client", client.model_dump_json())
        tx.add(row)
        return client

    async with rt.shared(_turns).setdefault(key, asyncio.Lock()):
        if client := await rt.db.read(stored):
            return client
        # Some providers hold a client to the scopes that it registered with, so leave room for a step-up.
        wanted = tuple(dict.fromkeys([*scopes, *found.resource_scopes]))
        made = await clients.register(rt.outbound, us, options, provider, wanted)
        return await rt.db.write(store, lock=key)


def retire(tx: Tx, client: Client) -> None:
    """The next authorization registers again. Other grants keep their copy, and fare as the provider decides."""
    if client.registration_id is not None:
        tx.exec(delete(Registration).where(col(Registration.id) == client.registration_id))


def _serves(client: Client, scopes: Sequence[str]) -> bool:
    lasts = client.secret_expires_at is None or client.secret_expires_at > time.time() + _SHORTEST_USEFUL_LIFE
    return lasts and (client.scopes is None or set(scopes) <= set(client.scopes))


def _turns(rt: Runtime) -> WeakValueDictionary[str, asyncio.Lock]:
    return WeakValueDictionary()

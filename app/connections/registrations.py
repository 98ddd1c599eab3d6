"""Chooses the OAuth client for a provider. The users of one issuer share a dynamic registration."""

import asyncio
import hashlib
import json
import time
from collections.abc import Sequence
from functools import partial

from sqlalchemy import delete
from sqlmodel import Session, col, select

from app.connections.addresses import is_loopback
from app.connections.deps import ConnectionServices
from app.connections.models import Registration
from app.core.config import OAuthOptions
from app.core.db.transaction import Transaction
from app.core.errors import Unavailable
from app.core.ids import new_id
from app.core.settings import Settings
from app.upstream.oauth import clients
from app.upstream.oauth.clients import ClientApplication
from app.upstream.oauth.values import DiscoveryResult, ProviderClient

METADATA_PATH = "/oauth/client-metadata.json"

# A grant cannot outlive its client's secret, so one that is about to expire gets no new grants.
_MIN_SECRET_LIFETIME_SECONDS = 3600
_UNSTORED_SECONDS = 3600


def application(settings: Settings) -> ClientApplication:
    url = settings.client_metadata_url
    if url is None and settings.public_url.startswith("https:") and not is_loopback(settings.public_url):
        url = settings.public_url + METADATA_PATH
    return ClientApplication(settings.app_name, settings.public_url, None if url == "off" else url)


async def client_for(
    services: ConnectionServices, options: OAuthOptions, found: DiscoveryResult, scopes: Sequence[str]
) -> ProviderClient:
    our_app, provider = application(services.settings), found.provider
    if client := clients.static_client(our_app, options, provider):
        return client
    identity = [provider.issuer, provider.token_endpoint, our_app.redirect_uri(provider.issuer), our_app.name]
    identity += [json.dumps([options.registration_params, options.token_endpoint_auth_method], default=str)]
    key = hashlib.sha256(json.dumps(identity).encode()).hexdigest()

    def stored(session: Session) -> ProviderClient | None:
        rows = session.exec(
            select(Registration).where(Registration.key == key).order_by(col(Registration.id).desc())
        ).all()
        held = (ProviderClient.model_validate_json(services.sealer.get(row, "client")) for row in rows)
        return next((client for client in held if _is_usable_for(client, scopes)), None)

    def store(made: ProviderClient, wanted: Sequence[str], tx: Transaction) -> ProviderClient:
        if first := stored(tx):
            return first
        row = Registration(id=new_id("reg"), key=key)
        # A provider that narrowed the scopes would do so again, so they count as covered.
        covered = None if made.scopes is None else tuple(dict.fromkeys([*made.scopes, *wanted]))
        client = made.model_copy(update={"registration_id": row.id, "scopes": covered})
        services.sealer.put(row, "client", client.model_dump_json())
        tx.add(row)
        return client

    async def find_or_register() -> ProviderClient:
        async with services.oauth.registration_locks.setdefault(key, asyncio.Lock()):
            if client := await services.db.read(stored):
                return client
            unstored = services.oauth.unstored_registrations
            # Some providers hold a client to the scopes that it registered with, so leave room for a step-up.
            wanted = tuple(dict.fromkeys([*scopes, *found.resource_scopes]))
            made = unstored.pop((key, wanted), None)
            if made is None or not _has_lifetime_left(made):
                made = await clients.register(services.outbound, our_app, options, provider, wanted)
            try:
                return await services.db.write(partial(store, made, wanted), lock=key)
            except Unavailable:
                unstored[key, wanted] = made
                asyncio.get_running_loop().call_later(_UNSTORED_SECONDS, unstored.pop, (key, wanted), None)
                raise

    return await services.tasks.shield(find_or_register())


def retire(tx: Transaction, client: ProviderClient) -> None:
    """Deletes the registration, so that the next authorization makes a new one. Grants keep their copy."""
    if client.registration_id is not None:
        tx.exec(delete(Registration).where(col(Registration.id) == client.registration_id))


def _is_usable_for(client: ProviderClient, scopes: Sequence[str]) -> bool:
    return _has_lifetime_left(client) and (client.scopes is None or set(scopes) <= set(client.scopes))


def _has_lifetime_left(client: ProviderClient) -> bool:
    return client.secret_expires_at is None or client.secret_expires_at > time.time() + _MIN_SECRET_LIFETIME_SECONDS

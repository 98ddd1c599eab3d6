"""Gateway grants, uncollected outcomes and approvals of version 1. The recorded database gets their rows first."""

import hashlib
import json
from datetime import timedelta

import pytest
from sqlalchemy import update

from app.auth.credentials import digest
from app.core.ids import now
from app.gateway.models import GatewayGrant
from tests.gateway.helpers import REDIRECT_URI, Mcp, OAuthClient, first_text
from tests.support.databases import POSTGRES_URL
from tests.support.waiting import until
from tests.upgrade.releases import execute_sql

pytestmark = pytest.mark.empty_database

ARGUMENTS = {"key": "call", "text": "hello"}
GRANT = "client_of_version_1"
# Each was given for the one before, so many minutes ago.
REFRESH_TOKENS = {"oldest": 300, "older": 200, "old": 100, "used": 8, "current": 5}


def at(minutes):
    return f"'{now() + timedelta(minutes=minutes):%Y-%m-%d %H:%M:%S.%f}{'+00:00' if POSTGRES_URL else ''}'"


def listed(v1, kind, **wanted):
    return next(row for row in v1.manifest["replies"]["ada"][kind] if wanted.items() <= row.items())


@pytest.fixture
async def call(v1):
    """The waiting call, as if the gateway client `Editor` had made it."""
    call = listed(v1, "calls", id=v1.manifest["ids"]["waiting call"])
    [ada] = [user for user in v1.manifest["replies"]["admin"]["users"] if user["user"] == "ada"]
    request = json.dumps([ada["id"], call["connection_id"], "tools/call", "write_note", ARGUMENTS], sort_keys=True)
    tokens = [("access_token", "dpz_ga_1", 5), *(("refresh_token", *each) for each in REFRESH_TOKENS.items())]
    await execute_sql(
        v1.deployment,
        f"""UPDATE calls SET meta = '{{"gateway": "{GRANT}"}}' WHERE id = '{call["id"]}';
        INSERT INTO gateway_uncollected (id, created_at, user_id, call_id)
            VALUES ('{hashlib.sha256(request.encode()).hexdigest()}', {at(0)}, '{ada["id"]}', '{call["id"]}');
        INSERT INTO gateway_clients (id, created_at, document)
            VALUES ('editor', {at(0)}, '{json.dumps({"redirect_uris": [REDIRECT_URI]})}');
        INSERT INTO gateway_grants (id, created_at, user_id, "user", client_id, client_name, redirect_uri, resource,
                connection_ids, later_connections, refreshed_at, expires_at)
            VALUES ('{GRANT}', {at(-300)}, '{ada["id"]}', 'ada', 'editor', 'Editor', '{REDIRECT_URI}', '/mcp',
                '["{call["connection_id"]}"]', false, {at(-5)}, {at(60)});"""
        + "".join(
            f"""INSERT INTO gateway_tokens (id, created_at, kind, user_id, grant_id, expires_at, spent)
            VALUES ('{digest(secret)}', {at(-age)}, '{kind}', '{ada["id"]}', '{GRANT}', {at(60)}, {age > 5});"""
            for kind, secret, age in tokens
        ),
    )
    return call


async def test_approvals_get_their_server_description_and_outcome(v1):
    ada = (await v1.start(worker=False)).admin.as_user("ada")
    servers = {each["id"]: each["server"] for each in await ada.list("/v1/connections")}
    approvals = await ada.list("/v1/approvals")
    assert {each["status"] for each in approvals} >= {"pending", "approved"}
    for approval in approvals:
        call = await ada.get(f"/v1/calls/{approval['call_id']}")
        assert approval["server"] == servers[call["connection_id"]]
        assert approval["tool_description"] == v1.vendors.notes.tools["write_note"]["description"]
        assert approval["outcome"] == (call["status"] if call["finished_at"] else None)
        assert all(wait["server"] == approval["server"] for wait in call["waiting_on"])


async def test_a_client_collects_the_call_that_it_made_before_the_upgrade(v1, call):
    service = await v1.start()
    audience = update(GatewayGrant).values(resource=f"{service.url}/mcp")  # The port is known only now.
    await service.services.db.write(lambda tx: tx.exec(audience), lock="test")
    ada = service.admin.as_user("ada")
    approval = await ada.approve(call["approval_id"])
    assert approval["client"] == {"id": GRANT, "kind": "gateway", "name": "Editor"}

    result = await Mcp(ada.with_key("dpz_ga_1")).call("notes__write_note", ARGUMENTS)

    assert (first_text(result), result["_meta"]["deputize/call"]["id"]) == ("Saved.", call["id"])


async def test_refresh_tokens_go_on_and_a_late_reuse_withdraws_the_waiting_call(v1, call):
    service = await v1.start()
    client = OAuthClient(service, "editor")
    for secret in ("current", "used", "old", "older"):
        assert "access_token" in await client.token("refresh_token", refresh_token=secret)

    assert (await client.token("refresh_token", refresh_token="oldest"))["error"] == "invalid_grant"
    assert (await service.admin.get(f"/v1/calls/{call['id']}"))["status"] == "cancelled"


async def test_the_call_of_a_client_that_was_revoked_before_the_upgrade_is_withdrawn(v1, call):
    await execute_sql(v1.deployment, "DELETE FROM gateway_tokens; DELETE FROM gateway_grants;")
    admin = (await v1.start()).admin

    cancelled = await until(lambda: admin.list("/v1/calls", status="cancelled"))

    assert [each["id"] for each in cancelled] == [call["id"]]

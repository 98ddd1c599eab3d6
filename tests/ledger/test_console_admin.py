from tests.accounts.helpers import accept, new_email
from tests.support.client import Client, http_client


async def test_an_admins_session_reads_every_chain_and_no_other_users_resources(service, admin, user, notes):
    async with http_client(base_url=service.url) as http:
        boss = Client(http, {})
        await accept(boss, await admin.post("/v1/invitations", {"email": new_email(), "role": "admin"}))
        assert "connection.created" in [entry["kind"] for entry in await boss.list("/v1/ledger", user=user.name)]

        await boss.connect(notes.url)
        [theirs] = await user.list("/v1/connections")
        await boss.get(f"/v1/connections/{theirs['id']}/resources", expect=404)

import pytest

from tests.upgrade.editing import execute

pytestmark = pytest.mark.empty_database


async def test_an_account_gives_its_user_an_email(v1, deployment):
    await execute(
        deployment,
        """INSERT INTO accounts (id, created_at, user_id, "user", email)
        SELECT 'acct_1', created_at, id, "user", 'ada@example.com' FROM users WHERE "user" = 'ada'""",
    )

    users = await (await v1.start(worker=False)).admin.list("/v1/users")

    assert {user["user"]: user["email"] for user in users} == {"ada": "ada@example.com", "bob": None}

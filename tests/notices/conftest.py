import pytest

from tests.support.deployment import new_deployment
from tests.support.mail_server import mail_server


@pytest.fixture(scope="session")
async def mailbox():
    async with mail_server() as mailbox:
        yield mailbox


@pytest.fixture(scope="session")
async def service(tmp_path_factory, mailbox):
    """As the suite's own, with mail."""
    async with new_deployment(tmp_path_factory.mktemp("mail")) as deployment:
        yield await deployment.start(app_name="Acme Desk", purge_at_once_bytes=2**40, **mailbox.settings)

import pytest

from tests.console.browser import Visitor, chromium


@pytest.fixture(scope="session")
async def browser():
    async with chromium() as browser:
        yield browser


@pytest.fixture
async def visitors(browser):
    """`await visitors(url)` is a new browser. An uncaught error or a blocked resource in it fails the test."""
    made = []

    async def create(url, **options):
        made.append(await Visitor.create(browser, url, **options))
        return made[-1]

    yield create
    for visitor in made:
        await visitor.context.close()
    assert [error for visitor in made for error in visitor.errors] == []


@pytest.fixture
async def visitor(visitors, service, user):
    """A browser that is signed in to the shared service as `user`."""
    visitor = await visitors(service.url)
    await visitor.sign_in(user)
    return visitor

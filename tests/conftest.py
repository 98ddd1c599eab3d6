import signal

import pytest
import structlog

from tests.providers import MODELS, ModelServer
from tests.support.deployment import new_deployment
from tests.vendor import Vendor

# The default renders every local variable of a traceback, which takes seconds.
structlog.configure(processors=[structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)])


def pytest_configure():
    """A background job starts with SIGINT ignored, and its children would inherit that. A handler is not inherited."""
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
        signal.signal(signal.SIGINT, lambda number, frame: None)


def pytest_addoption(parser):
    help = "Leave out the tests that open no database, and those marked `one_database`."
    parser.addoption("--only-stored", action="store_true", help=help)


def pytest_collection_modifyitems(config, items):
    def is_stored(item):
        if item.get_closest_marker("one_database"):
            return False
        has_its_own = hasattr(item.module, "new_deployment") or item.get_closest_marker("skipif")
        return has_its_own or {"deployment", "service"} & set(item.fixturenames)

    # The longest test starts first, or the other workers would end up waiting for it.
    items.sort(key=lambda item: not item.nodeid.startswith("tests/teams/isolation/"))
    if config.getoption("--only-stored"):
        config.hook.pytest_deselected(items=[item for item in items if not is_stored(item)])
        items[:] = filter(is_stored, items)


@pytest.fixture(scope="session")
async def model_server():
    async with ModelServer() as server:
        yield server


@pytest.fixture
def model(model_server):
    """The model behind every deployment, with an empty script."""
    model_server.reset()
    return model_server


def _using(model_server):
    return model_server.environ | {"DEPUTIZE_DEFAULT_MODEL": MODELS["anthropic"]}


@pytest.fixture
async def deployment(tmp_path, model_server, request):
    """An empty deployment of the test's own, for other settings, restarts, or what spans all users."""
    is_migrated = not request.node.get_closest_marker("empty_database")
    async with new_deployment(tmp_path, _using(model_server), is_migrated=is_migrated) as deployment:
        yield deployment


@pytest.fixture(scope="session")
async def service(tmp_path_factory, model_server):
    """A running service that tests share. They keep apart by each having their own users."""
    async with new_deployment(tmp_path_factory.mktemp("service"), _using(model_server)) as deployment:
        # Its file grows with whichever tests ran before, and an erasure's answer must not depend on them.
        yield await deployment.start(purge_at_once_bytes=2**40)


@pytest.fixture
def admin(service):
    return service.admin


@pytest.fixture
def user(admin):
    return admin.as_user()


@pytest.fixture
def stranger(admin):
    return admin.as_user()


@pytest.fixture
async def vendor():
    async with Vendor() as vendor:
        yield vendor


@pytest.fixture
async def notes(user, vendor):
    """The vendor, connected for `user` as `notes`."""
    await user.connect(vendor.url)
    return vendor

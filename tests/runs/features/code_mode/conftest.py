import pytest

from tests.providers import Call, Say


@pytest.fixture
def program(user, model):
    """Starts a run whose model sends this code, and then answers with what it was told."""

    async def start(code, by=user, **fields):
        model.respond = lambda seen: (
            Say(seen.tool_results[-1]) if seen.tool_results else Call("run_code", {"code": code})
        )
        return await by.run(code_mode=True, **fields)

    return start

import pytest

from tests.support.stalling import READ_ONLY


@pytest.fixture
def vendor(vendor):
    """Its `page` tool returns about 500 tokens, or as many characters as asked."""

    def page(arguments, ctx):
        return f"Page {arguments.get('number', 0)}.".ljust(arguments.get("size", 2_000) - 4, "x") + "END."

    vendor.add_tool("page", page, annotations=READ_ONLY)
    vendor.add_tool("publish", lambda arguments, ctx: "Published.")
    return vendor

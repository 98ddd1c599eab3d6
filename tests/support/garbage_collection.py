"""A pytest plugin that makes collections rare. With Python's defaults they take an eighth of the suite's time."""

import gc
import sys

import pytest

_YOUNG_OBJECTS = 50_000
_MODULES_WORTH_FREEZING = 100

gc.disable()  # Until the tests are collected, nearly all that is made lives for ever.


def pytest_collection_finish():
    gc.freeze()
    gc.set_threshold(_YOUNG_OBJECTS)
    gc.enable()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol():
    """A provider's SDK is imported by the first test that uses it."""
    modules = len(sys.modules)
    try:
        return (yield)
    finally:
        if len(sys.modules) > modules + _MODULES_WORTH_FREEZING:
            gc.collect()
            gc.freeze()

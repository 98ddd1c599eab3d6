import pytest

pytest.register_assert_rewrite("tests.chaos.guarantees", "tests.chaos.faults")

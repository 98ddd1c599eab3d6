import pytest

pytest.register_assert_rewrite("tests.chaos.promises", "tests.chaos.faults")

import hashlib

import rfc8785
from hypothesis import given, settings
from hypothesis import strategies as st

from app.ledger.format import hash_of

NAMES = st.text('ab"\\\n\x7f\ue000\U0001f600', max_size=3)
LEAVES = st.none() | st.booleans() | st.integers(1 - 2**53, 2**53 - 1) | st.text() | st.sampled_from([1.0, 1e21, 1e-7])


@settings(max_examples=100, derandomize=True, database=None, deadline=None)
@given(st.dictionaries(NAMES, LEAVES | st.dictionaries(NAMES, LEAVES | st.lists(LEAVES)), max_size=3))
def test_every_hash_is_over_what_rfc_8785_writes(fields):
    assert hash_of("entry", fields) == hashlib.sha256(b"deputize/ledger/v1/entry\0" + rfc8785.dumps(fields)).hexdigest()

"""Full collections wait while many streams are open, but not for ever."""

import subprocess
import sys

# A process of its own, since what is measured is the whole heap.
PROGRAM = """
import gc, sys
from app.core.garbage_collection import postponing_full_collections

def full_collections(streams, growth):
    gc.collect()
    before, count = gc.get_stats()[2]["collections"], int(sys.getallocatedblocks() * growth)
    with postponing_full_collections(lambda: streams):
        kept = [[] for _ in range(count)]
    return gc.get_stats()[2]["collections"] - before

gc.set_threshold(100, 2, 2)
print(full_collections(10, 0.7), full_collections(1000, 0.7), full_collections(1000, 1.5))
"""


def test_with_many_streams_a_full_collection_waits_until_the_heap_has_doubled():
    output = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, check=True).stdout
    with_few, with_many, after_doubling = map(int, output.split())
    assert with_few > 0
    assert (with_many, after_doubling) == (0, 1)

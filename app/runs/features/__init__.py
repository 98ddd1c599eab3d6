"""What a run can do besides calling its connections' tools. `runner.FEATURES` lists them."""

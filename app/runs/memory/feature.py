from app.runs.harness import Feature


class Memory(Feature):
    pass

from app.runs.harness import Feature


class Context(Feature):
    pass

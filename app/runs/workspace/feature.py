from app.runs.harness import Feature


class Workspace(Feature):
    pass

from app.runs.harness import Feature


class CodeMode(Feature):
    pass

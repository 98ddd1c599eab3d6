from app.runs.harness import Feature


class ToolSearch(Feature):
    pass

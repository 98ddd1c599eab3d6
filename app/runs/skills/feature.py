from app.runs.harness import Feature


class Skills(Feature):
    pass

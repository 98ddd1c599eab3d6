from app.core.shapes import Body


class CodeModeFields(Body):
    pass

from app.core.shapes import Body


class ToolSearchFields(Body):
    pass

from app.core.shapes import Body


class WorkspaceFields(Body):
    pass

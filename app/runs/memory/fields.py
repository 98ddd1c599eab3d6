from app.core.shapes import Body


class MemoryFields(Body):
    pass

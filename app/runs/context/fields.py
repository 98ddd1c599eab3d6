from pydantic import BaseModel

from app.core.shapes import Body


class ContextFields(Body):
    pass


class SessionContext(BaseModel):
    pass

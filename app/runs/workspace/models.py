from datetime import datetime

from sqlalchemy import Index, LargeBinary
from sqlmodel import Field

from app.core.db.models import Owned


class File(Owned, table=True):
    __tablename__ = "files"
    __table_args__ = (Index(None, "session_id", "path", unique=True), Index(None, "user_id"))

    session_id: str
    path: str
    size: int
    sha256: str
    updated_at: datetime
    content: bytes = Field(sa_type=LargeBinary)
    """Last, so that SQLite lists files without reading past their content."""

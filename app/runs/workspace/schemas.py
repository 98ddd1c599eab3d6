from datetime import datetime

from pydantic import Field

from app.core.shapes import Public


class FilePublic(Public):
    session_id: str
    path: str
    size: int
    sha256: str = Field(description="In quotes, it is the file's ETag.")
    updated_at: datetime

"""Runs on the connection that app.core.db.migrations hands over."""

from alembic import context
from sqlalchemy import TypeDecorator
from sqlmodel import SQLModel

from app.core.db import full_text


def render_plain_type(kind, item, _context):
    """Writes SQLAlchemy's own types, so that a migration does not change when our column classes do."""
    return f"sa.{item.impl_instance!r}" if kind == "type" and isinstance(item, TypeDecorator) else False


attributes = context.config.attributes
context.configure(
    connection=attributes["connection"],
    target_metadata=SQLModel.metadata if attributes.get("autogenerate") else None,
    include_name=full_text.is_declared,
    render_as_batch=True,
    render_item=render_plain_type,
)
with context.begin_transaction():
    context.run_migrations()

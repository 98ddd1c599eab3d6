"""Column types that behave alike on SQLite and PostgreSQL."""

from typing import Any

from msgspec import Raw
from sqlalchemy import Dialect, Float, LargeBinary, Text, TypeDecorator
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

from app.core import jsontext


class JsonText(TypeDecorator[Any]):
    """Any JSON value, with its key order and its NULs. Assign a new value: changes in place are not seen."""

    impl = Text
    cache_ok = True

    def __init__(self, large_member: str | None = None) -> None:
        """With `large_member`, the value is an object, and that member of it is not parsed if it is large."""
        super().__init__()
        self.large_member = large_member

    def process_bind_param(self, value: Any, dialect: Dialect) -> str | None:
        return None if value is None else jsontext.dumps(value)

    def process_result_value(self, value: str | None, dialect: Dialect) -> Any:
        if value is None:
            return None
        return (
            jsontext.loads_object(value, large_member=self.large_member) if self.large_member else jsontext.loads(value)
        )

    def compare_values(self, x: Any, y: Any) -> bool:
        """Every assignment is saved. Comparing would miss a change from 0 to false, which Python holds equal."""
        return x is y


class _Raw(TypeDecorator[Raw]):
    impl = LargeBinary
    cache_ok = True

    def process_result_value(self, value: bytes | None, dialect: Dialect) -> Raw | None:
        return None if value is None else Raw(value)


class Unparsed(FunctionElement[Raw]):
    """Reads a `JsonText` column as its UTF-8 bytes, for JSON that is only passed on."""

    type = _Raw()
    inherit_cache = True


@compiles(Unparsed)
def _unparsed(element: Unparsed, compiler: SQLCompiler, **options: Any) -> str:
    column = compiler.process(element.clauses, **options)
    return f"convert_to({column}, 'UTF8')" if compiler.dialect.name == "postgresql" else f"CAST({column} AS BLOB)"


class FreeText(TypeDecorator[str]):
    """Text from outside. PostgreSQL refuses a NUL, so it is stored as U+FFFD."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return None if value is None else without_nul(value)


def without_nul(text: str) -> str:
    return jsontext.clean(text).replace("\0", "\ufffd")


class Sealed(TypeDecorator[str]):
    """Marks a column that only `Sealer` reads and writes. It must be listed in app/tables.py, for key rotation."""

    impl = Text
    cache_ok = True


class DatabaseClock(FunctionElement[float]):
    """Seconds since the epoch on the database's clock, the one clock that all replicas share."""

    type = Float()
    inherit_cache = True


@compiles(DatabaseClock, "sqlite")
def _sqlite_clock(*_: Any, **__: Any) -> str:
    return "((julianday('now') - 2440587.5) * 86400.0)"


@compiles(DatabaseClock, "postgresql")
def _postgres_clock(*_: Any, **__: Any) -> str:
    return "CAST(extract(epoch FROM clock_timestamp()) AS double precision)"

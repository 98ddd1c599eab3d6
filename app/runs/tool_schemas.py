"""Tools' schemas as a model's provider takes them. A large one is rewritten in the process pool."""

from cachetools import LRUCache

from app.catalog.definitions import ToolInfo
from app.core import jsontext
from app.core.jsontext import Json
from app.core.process_pool import ProcessPool, TooComplex
from app.llm.json_schema import UnusableSchema, expands_within, fit_schema

_MAX_VALUES_ON_LOOP = 2_000
_CACHE_BYTES = 32 * 1024 * 1024

_fitted: LRUCache[tuple[str, str], Json | str] = LRUCache(_CACHE_BYTES, lambda each: 1024 + len(jsontext.encode(each)))
"""By model and digest: the schema, or why there is none."""


async def fit(processes: ProcessPool, user_id: str, model: str, schema: Json) -> Json:
    """Raises UnusableSchema."""
    if expands_within(schema, _MAX_VALUES_ON_LOOP):
        return fit_schema(model, schema)
    try:
        return await processes.run(user_id, fit_schema, model, schema, time_setting="validation_seconds")
    except TooComplex as error:
        raise UnusableSchema(f"Reading its schema {error.reason}.") from None


async def fit_tool(processes: ProcessPool, user_id: str, model: str, tool: ToolInfo) -> Json:
    """As `fit`, once for each definition."""
    if (fitted := _fitted.get((model, tool.digest))) is None:
        try:
            fitted = await fit(processes, user_id, model, tool.input_schema)
        except UnusableSchema as error:
            fitted = error.reason
        _fitted[model, tool.digest] = fitted
    if isinstance(fitted, str):
        raise UnusableSchema(fitted)
    return fitted

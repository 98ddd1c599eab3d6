"""The Python client for Deputize."""

from deputize_client import errors, params, types
from deputize_client._async.client import AsyncDeputize
from deputize_client._async.paging import AsyncPager
from deputize_client._async.streams import AsyncEventStream
from deputize_client._model import UnknownEvent
from deputize_client._sync.client import Deputize
from deputize_client._sync.paging import Pager
from deputize_client._sync.streams import EventStream
from deputize_client.errors import ApiError, DeputizeError
from deputize_client.webhooks import verify_webhook

__all__ = [
    "ApiError",
    "AsyncDeputize",
    "AsyncEventStream",
    "AsyncPager",
    "Deputize",
    "DeputizeError",
    "EventStream",
    "Pager",
    "UnknownEvent",
    "errors",
    "params",
    "types",
    "verify_webhook",
]

"""Sets up structlog, and sends other libraries' logs through it."""

import logging
import sys

import structlog

# These log whole URLs, headers or bodies below the warning level.
_VERBOSE = ("httpx", "httpx2", "httpcore", "httpcore2", "mcp", "arq", "alembic", "uvicorn", "websockets", "authlib")
_PROVIDERS = ("anthropic", "openai", "google_genai", "google.auth", "botocore", "azure", "msal", "urllib3")


def configure_logging(level: str) -> None:
    """Lines for a terminal, JSON for anything else. Tracebacks leave out local variables, which may hold secrets."""
    common: list[structlog.typing.Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        structlog.processors.format_exc_info,
    ]
    render: structlog.typing.Processor = (
        structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)
        if sys.stderr.isatty()
        else structlog.processors.JSONRenderer()
    )
    # The standard library's handler drops a line that it cannot write, as on a full disk. structlog's own would raise.
    logging.raiseExceptions = False
    output = logging.getLogger("deputize")
    output.handlers, output.propagate = [logging.StreamHandler()], False
    structlog.configure(
        processors=[*common, render],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: output,
        cache_logger_on_first_use=True,
    )
    handler = logging.StreamHandler()
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(processor=render, foreign_pre_chain=common))
    logging.basicConfig(handlers=[handler], level=level.upper(), force=True)
    for name in (*_VERBOSE, *_PROVIDERS):
        logging.getLogger(name).setLevel(logging.WARNING)

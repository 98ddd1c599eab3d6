"""The socket that a server listens on."""

import errno
import socket

from app.core.errors import SetupError


def bind(host: str, port: int) -> socket.socket:
    """Called before anything else starts, so that a port in use fails at once."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise SetupError(f"Port {port} is in use. Stop what is listening there, or pass another --port.") from None
        raise SetupError(f"Cannot listen on {host}:{port} ({error.strerror}). Check --host and --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

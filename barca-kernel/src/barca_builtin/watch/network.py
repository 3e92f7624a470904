"""Taps on Python's connections to servers."""

from __future__ import annotations

import os

from . import kinds
from .listener import Listener
from .wrapping import wrap_function

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_STREAM = 1  # `socket.SOCK_STREAM`.
# Parts of the paths of sockets that serve the system, or a pool's own processes.
_NO_SERVERS = (
    "/nscd/",
    "/uuidd/",
    "/dev/log",
    "/systemd/",
    "/dbus/",
    "/sss/",
    "/run/user/",
    "X11",
    "/pymp-",
)
_names: dict[str, str] = {}  # The name that each address was last looked up by.


def adapt(socket: Any) -> None:
    wrap_function(None, socket, "getaddrinfo", _remembering)


def _remembering(original: Any) -> Any:
    def getaddrinfo(host: Any, *arguments: Any, **options: Any) -> Any:
        found = original(host, *arguments, **options)
        if host:
            _names.update({address[0]: os.fsdecode(host) for *_, address in found})
        return found

    return getaddrinfo


def is_a_server(host: str) -> bool:
    """`host` may be the path of a Unix socket."""
    return bool(host) and host[0] != "\0" and not any(part in host for part in _NO_SERVERS)


def _connect(listener: Listener, socket: Any, address: Any) -> None:
    if socket.type != _STREAM:
        return
    host = address[0] if isinstance(address, tuple) and address else address
    if isinstance(host, str | bytes) and is_a_server(name := os.fsdecode(host)):
        listener.read(kinds.HOST, _names.get(name, name))
    listener.announce(kinds.CONNECTION)


EVENTS: dict[str, Callable[..., None]] = {"socket.connect": _connect}

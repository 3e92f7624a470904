"""Which user of this machine is at the other end of a connection. Only Linux tells.

This is the lookup that `ss` uses: see sock_diag(7). Reading /proc/net/tcp would add a millisecond
to every request, and far more on a busy machine.
"""

from __future__ import annotations

import socket
import struct
import sys
from ipaddress import ip_address

from barca.tuples import NamedTuple

_NETLINK_SOCK_DIAG = 4
_SOCK_DIAG_BY_FAMILY = 20
_NLM_F_REQUEST = 1
_ANY_STATE = 0xFFFFFFFF
_ANY_COOKIE = b"\xff" * 8
_LOOPBACK_INTERFACE = 1
_TCP_LISTEN = 10
_HEADER = struct.Struct("=IHHII")  # nlmsghdr: length, type, flags, sequence number, sender.
_REQUEST = struct.Struct("=BBxxI36sI8s")  # inet_diag_req_v2: see `_look_up` for its fields.
_ENDS = struct.Struct("!HH16s16s")  # Own port, other port, own address, other address.
_ANSWER = struct.Struct("=xB62xII")  # Of inet_diag_msg: the fields of `_Socket`.


class Address(NamedTuple):
    host: str
    port: int


class _Socket(NamedTuple):
    state: int
    user: int
    inode: int


def can_tell_users(listener: socket.socket) -> bool:
    """Whether the system answers the question about the server's own socket."""
    if sys.platform != "linux":
        return False
    own = Address(*listener.getsockname()[:2])
    try:
        return _look_up(own, own._replace(port=0)) is not None
    except OSError:  # A sandbox may forbid netlink.
        return False


def user_of(client: Address, server: Address) -> int | None:
    """None if no process on this machine holds the client's end of the connection."""
    found = _look_up(client, server)
    # A socket that was closed has no inode, and is reported as root's. Where a connection is gone
    # altogether, the lookup falls back on whichever socket listens on its port.
    return found.user if found and found.inode and found.state != _TCP_LISTEN else None


def _look_up(own: Address, other: Address) -> _Socket | None:
    own_ip, other_ip = ip_address(own.host), ip_address(other.host)
    family = socket.AF_INET if own_ip.version == 4 else socket.AF_INET6
    ends = _ENDS.pack(own.port, other.port, own_ip.packed, other_ip.packed)
    request = _REQUEST.pack(
        family, socket.IPPROTO_TCP, _ANY_STATE, ends, _LOOPBACK_INTERFACE, _ANY_COOKIE
    )
    header = _HEADER.pack(_HEADER.size + len(request), _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST, 0, 0)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as system:
        system.send(header + request)
        answer = system.recv(4096)
    _, kind, *_ = _HEADER.unpack_from(answer)
    if kind != _SOCK_DIAG_BY_FAMILY:  # An error: there is no such socket.
        return None
    return _Socket(*_ANSWER.unpack_from(answer, _HEADER.size))

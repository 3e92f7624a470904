"""The filter: a classic BPF program that sends the watched calls to the supervisor."""

from __future__ import annotations

from collections.abc import Sequence
from struct import pack

from ..kinds import OWN_READ
from .calls import AT_FDCWD, BRK_IN_32_BITS, QUESTIONS, SIGCHLD, Call, Machine

_LOAD, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_SIZE = 8  # Of an instruction.
# Offsets in `struct seccomp_data`. BPF loads 32 bits at a time, and the low half comes first.
_NUMBER, _ARCH, _CALLER, _ARGUMENTS = 0, 4, 8, 16
_AT_EMPTY_PATH = 0x1000
FUNCTION_BYTES = 256  # A function that only wraps a system call makes it within this many.


def _instruction(code: int, value: int, if_true: int = 0, if_false: int = 0) -> bytes:
    return pack("HBBI", code, if_true, if_false, value & 0xFFFFFFFF)


_ALLOW = _instruction(_RETURN, 0x7FFF0000)
_NOTIFY = _instruction(_RETURN, 0x7FC00000)


def _load(offset: int) -> bytes:
    return _instruction(_LOAD, offset)


def _argument(place: int) -> bytes:
    return _load(_ARGUMENTS + 8 * place)


def _when(test: int, value: int, body: bytes) -> bytes:
    return _instruction(test, value, if_false=len(body) // _SIZE) + body


def _unless(test: int, value: int, body: bytes) -> bytes:
    return _instruction(test, value, if_true=len(body) // _SIZE) + body


def _allow_from(function: int) -> bytes:
    is_near = _when(
        _IF_AT_LEAST, function, _unless(_IF_AT_LEAST, function + FUNCTION_BYTES, _ALLOW)
    )
    return _load(_CALLER + 4) + _when(_IF_EQUAL, function >> 32, _load(_CALLER) + is_near)


def _verdict(call: Call, own_functions: Sequence[int]) -> bytes:
    tests = b""
    if call.action == "stat" and call.flags is not None:  # This is how libc makes `fstat`.
        has_no_path = _argument(call.flags) + _when(_IF_ANY_BIT, _AT_EMPTY_PATH, _ALLOW)
        tests += _argument(0) + _unless(_IF_EQUAL, AT_FDCWD, has_no_path)
    if call.action in QUESTIONS:
        tests += b"".join(map(_allow_from, own_functions))
    if call.action == "handle_signal":
        tests += _argument(0) + _unless(_IF_EQUAL, SIGCHLD, _ALLOW)
    if call.name == "openat":
        tests += _argument(0) + _when(_IF_EQUAL, OWN_READ, _ALLOW)
    return tests + _NOTIFY


def program(machine: Machine, own_functions: Sequence[int]) -> bytes:
    """Questions that are asked from the functions at these addresses are let through.

    Those are the worker's own copy of libc. Any other program has its copy somewhere else.
    """
    other_arch = _load(_NUMBER) + _when(_IF_EQUAL, BRK_IN_32_BITS, _NOTIFY) + _ALLOW
    code = _load(_ARCH) + _unless(_IF_EQUAL, machine.audit_arch, other_arch) + _load(_NUMBER)
    for number, call in machine.calls.items():
        code += _when(_IF_EQUAL, number, _verdict(call, own_functions))
    return code + _ALLOW

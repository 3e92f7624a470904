"""Carries the plugins that a kernel was given as objects over to its workers."""

from __future__ import annotations

import os
import pickle
import sys
from typing import NoReturn

from pluggy import HookimplMarker

from barca.errors import BarcaError

_REMEDY = "Define it in a module that can be imported, and keep only data that pickles in it."


def pack(plugins: dict[str, object]) -> tuple[object, ...]:
    """What `__reduce__` returns for them."""
    import cloudpickle  # They may be instances of local classes.

    packed = {}
    for name, plugin in plugins.items():
        try:
            packed[name] = cloudpickle.dumps(plugin)
        except Exception as error:
            raise _unsendable(name, error) from error
    return _unpack, (packed, [os.path.abspath(folder) for folder in sys.path])


def _unpack(packed: dict[str, bytes], path: list[str]) -> list[object]:
    plugins, own_path = [], sys.path[:]
    sys.path[:] = path  # A worker's own lacks the project's folders, where a plugin may be.
    for name, data in packed.items():
        try:
            plugins.append(pickle.loads(data))
        except Exception as error:
            plugins.append(_Missing(_unsendable(name, error)))
    sys.path[:] = own_path
    return plugins


def _unsendable(name: str, error: Exception) -> BarcaError:
    cause = f"{type(error).__name__}: {error}"
    return BarcaError(f"the plugin '{name}' cannot be sent to a worker: {cause}", _REMEDY)


class _Missing:
    """Fails each step with the reason. A worker that died on starting could give none."""

    def __init__(self, error: BarcaError) -> None:
        self.error = error

    @HookimplMarker("barca")
    def barca_wrap_step(self) -> NoReturn:
        raise self.error

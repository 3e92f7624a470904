"""Carries the plugins that a kernel was given as objects over to its workers."""

from __future__ import annotations

import os
import pickle
import sys
from typing import Any, NoReturn

from barca.errors import BarcaError
from barca.hookspecs import hookimpl

# A plugin with only these hooks stays behind, so it may hold locks, files and connections.
_NEVER_IN_WORKERS = {
    "barca_commands", "barca_event", "barca_executors", "barca_hash_definition", "barca_index",
    "barca_ledgers", "barca_link",
}  # fmt: skip
_REMEDY = "Define it in a module that can be imported, and keep only data that pickles in it."


def pack(plugins: list[Any], entries: list[dict[str, Any]]) -> tuple[Any, ...]:
    """What `__reduce__` returns for them."""
    import cloudpickle  # They may be instances of local classes.

    packed = {}
    for plugin, entry in zip(plugins, entries, strict=True):
        if not _NEVER_IN_WORKERS.issuperset(entry["hooks"]):
            try:
                packed[entry["name"]] = cloudpickle.dumps(plugin)
            except Exception as error:
                raise _unsendable(entry["name"], error) from error
    return _unpack, (packed, [os.path.abspath(folder) for folder in sys.path])


def _unpack(packed: dict[str, bytes], path: list[str]) -> list[Any]:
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

    @hookimpl
    def barca_wrap_step(self) -> NoReturn:
        raise self.error

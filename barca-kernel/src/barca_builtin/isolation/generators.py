"""The global generators of random numbers. A fork must neither repeat nor lose their numbers."""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from typing import Any

from barca.tuples import NamedTuple


class _Generator(NamedTuple):
    """Each function is given the module."""

    state: Callable[[Any], Any]
    restore: Callable[[Any, Any], None]
    reseed: Callable[[Any], None]


def _numpy_state(module: Any) -> tuple[Any, ...]:
    kind, keys, *rest = module.get_state()
    return kind, tuple(keys.tolist()), *rest


_GENERATORS = {
    "random": _Generator(lambda m: m.getstate(), lambda m, s: m.setstate(s), lambda m: m.seed()),
    "numpy.random": _Generator(_numpy_state, lambda m, s: m.set_state(s), lambda m: m.seed()),
    "torch": _Generator(lambda m: m.initial_seed(), lambda m, s: m.manual_seed(s), lambda m: m.seed()),
    "faker.generator": _Generator(
        lambda m: m.random.getstate(), lambda m, s: m.random.setstate(s), lambda m: m.random.seed()
    ),
}  # fmt: skip


def states(but: Collection[str] = ()) -> dict[str, Any]:
    """By module, for those that have been imported."""
    found = {}
    for name, generator in _GENERATORS.items():
        if name in sys.modules and name not in but:
            with suppress(AttributeError, ValueError):  # It is half imported, or not that module.
                found[name] = generator.state(sys.modules[name])
    return found


def restore(saved: dict[str, Any], names: Iterable[str]) -> None:
    for name in names:
        if name in saved:
            _GENERATORS[name].restore(sys.modules[name], saved[name])


def reseed() -> None:
    for name in filter(sys.modules.__contains__, _GENERATORS):
        with suppress(AttributeError):
            _GENERATORS[name].reseed(sys.modules[name])


def is_generator(cls: type) -> bool:
    """Of an object that the project has made. Nothing tells whether it was given a seed."""
    return any("random" in str(base.__module__).lstrip("_").split(".") for base in cls.__mro__)

"""Wraps a library's functions so that the paths given to them are reported."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import wraps
from types import FunctionType, ModuleType
from typing import Any
from urllib.parse import unquote

from barca import observe
from barca.digests import stamp
from barca.observe import stand_in

# Given a call's arguments, it returns what surrounds the call, or None.
Watcher = Callable[[tuple[Any, ...], dict[str, Any]], AbstractContextManager[Any] | None]
_URL = re.compile(r"(?!file:)[a-z0-9]+://")


def local_paths(source: Any) -> list[str]:
    """The local paths in an argument, which may also be a list, a buffer or a URL."""
    if isinstance(source, list | tuple):
        return [path for item in source for path in local_paths(item)]
    path = os.fspath(source) if isinstance(source, os.PathLike) else source
    if not isinstance(path, str) or not path or "\0" in path or len(path) > 4096:
        return []
    if path.startswith("file:/"):
        return [unquote("/" + path.removeprefix("file:").removeprefix("//localhost").lstrip("/"))]
    return [] if "://" in path else [os.path.expanduser(path)]


def read(source: Any, store_options: Mapping[str, Any] | None = None) -> None:
    for path in local_paths(source):
        observe.track(path)
    for url in source if isinstance(source, list | tuple) else [source]:
        if isinstance(url, str) and _URL.match(url):
            from barca_frames.adapters.remote import read_url

            read_url(url, store_options or {})


def _stamps(folder: str) -> dict[str, str]:
    found = {}
    with observe.untracked():
        for inside, _, names in os.walk(folder):
            for path in [os.path.join(inside, name) for name in names]:
                with suppress(OSError):
                    found[path] = stamp(os.stat(path))
    return found


@contextmanager
def writing(target: Any) -> Iterator[None]:
    """Of a folder, only the files that the call changes are the step's own."""
    before = {path: _stamps(path) for path in local_paths(target)}
    for path in before:
        observe.wrote(path)
    try:
        yield
    finally:
        for path, stamps in before.items():
            for file, now in _stamps(path).items():
                if stamps.get(file) != now:
                    observe.wrote(file)


def argument(arguments: tuple[Any, ...], options: dict[str, Any], place: int, names: str) -> Any:
    """An argument that is passed at `place`, or under one of `names`."""
    if len(arguments) > place:
        return arguments[place]
    return next((options[name] for name in names.split() if name in options), None)


def reads(place: int, names: str) -> Watcher:
    return lambda arguments, options: read(
        argument(arguments, options, place, names), options.get("storage_options")
    )


def writes(place: int, names: str) -> Watcher:
    return lambda arguments, options: writing(argument(arguments, options, place, names))


def watched(function: Any, watcher: Watcher) -> Any:
    @wraps(function)
    def wrapper(*arguments: Any, **options: Any) -> Any:
        around = watcher(arguments, options) if observe.observer else None
        if around is None:
            return function(*arguments, **options)
        with around:
            return function(*arguments, **options)

    return wrapper


def watch(owner: Any, watcher: Watcher, names: str, wrap: Callable[..., Any] = watched) -> None:
    """Wrap functions of a module, or methods of a class. Not every version has all of them."""
    for name in names.split():
        if (original := vars(owner).get(name)) is None:
            continue
        if isinstance(original, classmethod):
            setattr(owner, name, classmethod(wrap(original.__func__, watcher)))
            continue
        wrapper = wrap(original, watcher)
        is_found_by_name = isinstance(original, FunctionType) and original.__name__ == name
        if isinstance(owner, ModuleType) and not is_found_by_name:
            wrapper = stand_in(owner, name, wrapper)
        setattr(owner, name, wrapper)
        if isinstance(owner, ModuleType):  # Where it is defined too, which is where pickle looks.
            home = getattr(original, "__module__", None) or ""
            while home.startswith(owner.__name__.partition(".")[0]):
                if getattr(sys.modules.get(home), "__dict__", {}).get(name) is original:
                    setattr(sys.modules[home], name, wrapper)
                home = home.rpartition(".")[0]

"""Loads a step's arguments. Each step gets copies of its own."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, get_args

from barca.model import COLLECT, ENTRY, NodeSpec
from barca.observe import paused
from barca.records import Blob
from barca.runtime.values import Artifact, Lost

if TYPE_CHECKING:
    from barca.runtime.step import Runtime

_PLAIN = (dict, list, tuple, set, str, int, float, bool, bytes, object, Any, None)


class Inputs:
    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self._source: tuple[str, Any] = ("", None)  # The last dict that gave keys, by digest.

    def load(
        self, node: NodeSpec, function: Callable[..., Any], arguments: Sequence[Any]
    ) -> dict[str, Any]:
        given: dict[str, Any] = {}
        annotated = getattr(function, "__annotations__", True)
        token = paused.set(True)
        try:
            for name, mode, payload in arguments:
                if payload is None:
                    if name in node.parameters or _takes_any(function):
                        given[name] = None
                    continue
                annotation = _annotation(function, name) if annotated else None
                if mode == COLLECT:
                    item = _item_of(annotation)
                    given[name] = [self.value(blob, item, "") for blob in payload]
                elif mode == ENTRY:
                    given[name] = self._entry(*payload)
                else:
                    given[name] = self.value(payload, annotation, name)
        finally:
            paused.reset(token)
        return given

    def value(self, blob: Blob, annotation: Any = None, parameter: str = "") -> Any:
        runtime = self.runtime
        if annotation is not None and annotation not in _PLAIN:
            artifact = Artifact(blob, runtime.values)
            read_as = runtime.plugins.hook("barca_read_as")
            found = read_as(artifact=artifact, annotation=annotation, parameter=parameter)
            if found is not None:
                return found
        try:
            return runtime.values.load(blob)
        except Lost as lost:
            if not isinstance(lost.__cause__, ImportError | AttributeError):
                raise
            return self._from_its_home(blob, lost)

    def _from_its_home(self, blob: Blob, lost: Lost) -> Any:
        """A pickle names modules as its producer's `sys.path` does."""
        importer, batch = self.runtime.importer, self.runtime.batch
        assert batch
        ours = importer.current
        try:
            for file in batch.homes:
                importer.enter(file)
                with suppress(Lost):
                    return self.runtime.values.load(blob)
        finally:
            if ours:
                importer.enter(ours)
        raise lost

    def _entry(self, blob: Blob, key: Any) -> Any:
        from copy import deepcopy

        if self._source[0] != blob[1]:
            self._source = blob[1], self.value(blob)
        return deepcopy(self._source[1][key])


def _takes_any(function: Callable[..., Any]) -> bool:
    return any(p.kind is p.VAR_KEYWORD for p in inspect.signature(function).parameters.values())


def _annotation(function: Any, name: str) -> Any:
    """A parameter's annotation. One that names something unimported stays a string."""
    function = inspect.unwrap(getattr(function, "func", function))
    annotation = getattr(function, "__annotations__", {}).get(name)
    if isinstance(annotation, str):
        with suppress(Exception):
            return eval(annotation, function.__globals__)
    return annotation


def _item_of(annotation: Any) -> Any:
    if isinstance(annotation, str):
        return annotation.partition("[")[2].removesuffix("]") or None
    return next(iter(get_args(annotation)), None)

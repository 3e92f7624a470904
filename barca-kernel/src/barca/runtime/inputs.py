"""Loads a step's arguments. Each step gets copies of its own."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any

from barca.errors import StepFailed
from barca.model import COLLECT, ENTRY, NodeSpec
from barca.observe import paused
from barca.records import Blob
from barca.runtime.pickling import pickle_into
from barca.runtime.values import Artifact, Lost

if TYPE_CHECKING:
    from barca.runtime.step import Runtime

_PLAIN = (dict, list, tuple, set, str, int, float, bool, bytes, object, Any, None)


class _Input(Artifact):
    """An artifact as `barca_read_as` sees it. `load` may give one entry of a stored dict."""

    def __init__(self, blob: Blob, inputs: Inputs, load: Callable[[], Any]) -> None:
        super().__init__(blob, inputs.runtime.values)
        self._load = load
        self.loaded: list[Any] = []  # So that a plugin that looks and passes costs no second load.

    def load(self) -> Any:
        self.loaded = [self._load()]
        return self.loaded[0]


class Inputs:
    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self._producer: str | None = None  # The file that made the input being loaded.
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
                home = self.runtime.batch.homes.get((node.id, name)) if self.runtime.batch else None
                with self._importing_as(home) if home else nullcontext():
                    given[name] = self._argument(name, mode, payload, annotation)
        except StepFailed as error:
            problem = f"the input '{name}' of {node.label}: {error.error}"
            raise StepFailed(problem, error.remediation) from None
        finally:
            paused.reset(token)
        return given

    def _argument(self, name: str, mode: str, payload: Any, annotation: Any) -> Any:
        if mode == COLLECT:
            item = annotation and _hints().item_of(annotation)
            return [self.value(blob, item) for blob in payload]
        if mode == ENTRY:
            return self._read(payload[0], partial(self._entry, *payload), annotation, name)
        return self.value(payload, annotation, name)

    @contextmanager
    def _importing_as(self, producer: str) -> Iterator[None]:
        """A pickle names modules as the `sys.path` of its producer's file does."""
        self._producer = producer
        try:
            with self.runtime.importer.searching_from(producer):
                yield
        finally:
            self._producer = None

    def value(self, blob: Blob, annotation: Any = None, parameter: str = "") -> Any:
        if blob[0] == "json" and annotation in _PLAIN:
            return self.runtime.values.load(blob)
        return self._read(blob, partial(self._stored, blob), annotation, parameter)

    def _read(self, blob: Blob, load: Callable[[], Any], annotation: Any, parameter: str) -> Any:
        if blob[0] in ("json", "pickle") and annotation in _PLAIN:
            return load()
        artifact = _Input(blob, self, load)
        read_as = self.runtime.plugins.hook("barca_read_as")
        found = read_as(artifact=artifact, annotation=annotation, parameter=parameter)
        return found if found is not None else artifact.loaded[0] if artifact.loaded else load()

    def _stored(self, blob: Blob) -> Any:
        runtime = self.runtime
        try:
            return runtime.values.load(blob)
        except Lost as lost:
            if not self._producer or not isinstance(lost.__cause__, ImportError | AttributeError):
                raise
        ours = runtime.importer.current
        try:
            runtime.importer.enter(self._producer)  # It may add to `sys.path`.
            return runtime.values.load(blob)
        finally:
            if ours:
                runtime.importer.enter(ours)

    def _entry(self, blob: Blob, key: Any) -> Any:
        import io
        import pickle

        if self._source[0] != blob[1]:
            self._source = blob[1], self.value(blob)
        # `deepcopy` would leave the objects inside a pandas column shared.
        pickle_into(self._source[1][key], copy := io.BytesIO(), by_value=True)
        return pickle.loads(copy.getbuffer())


def _takes_any(function: Callable[..., Any]) -> bool:
    return any(p.kind is p.VAR_KEYWORD for p in inspect.signature(function).parameters.values())


def _annotation(function: Any, name: str) -> Any:
    function = inspect.unwrap(getattr(function, "func", function))
    annotation = getattr(function, "__annotations__", {}).get(name)
    return annotation if annotation in _PLAIN else _hints().resolved(function, name)


def _hints() -> Any:
    from barca.runtime import hints

    return hints

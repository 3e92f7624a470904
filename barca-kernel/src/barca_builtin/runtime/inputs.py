"""Loads a step's arguments. Each step gets copies of its own."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from barca.errors import StepFailed
from barca.jobs import Argument, Form
from barca.model import NodeSpec
from barca.observe import paused
from barca.records import Blob
from barca.values import Artifact, Lost, Values
from barca_builtin.runtime.importer import Importer

_PLAIN = (dict, list, tuple, set, str, int, float, bool, bytes, object, Any, None)
Reader = Callable[[Argument, Any], Any]  # It is given the parameter's annotation too.


class _Input(Artifact):
    """An artifact as `barca_read_as` sees it. `load` may give one item of a stored dict."""

    def __init__(self, blob: Blob, values: Values, load: Callable[[], Any]) -> None:
        super().__init__(blob, values)
        self._load = load
        self.loaded: list[Any] = []  # So that a plugin that looks and passes costs no second load.

    def load(self) -> Any:
        self.loaded = [self._load()]
        return self.loaded[0]


class Inputs:
    def __init__(self, values: Values, importer: Importer) -> None:
        self._values, self._importer = values, importer
        self._producer = ""  # The file that made the input being loaded, if it is another.
        self._last_dict: dict[str, Any] = {}  # The last one that gave keys, by digest.

    def load(
        self,
        node: NodeSpec,
        function: Callable[..., Any],
        arguments: Sequence[Argument],
        read: Reader | None = None,
    ) -> dict[str, Any]:
        """`read` is in place of `argument`, for a call with several keys."""
        read = read or self.argument
        given: dict[str, Any] = {}
        is_annotated = getattr(function, "__annotations__", True)
        token = paused.set(True)
        try:
            for argument in arguments:
                name = argument.parameter
                if argument.form is Form.NOTHING and argument.others is None:
                    if name in node.signature.parameters or _takes_any(function):
                        given[name] = None
                    continue
                annotation = _annotation(function, name) if is_annotated else None
                if argument.producer and any(blob.format != "json" for blob in argument.blobs):
                    with self._importing_as(argument.producer):
                        given[name] = read(argument, annotation)
                else:
                    given[name] = read(argument, annotation)
        except StepFailed as error:
            problem = f"the input '{name}' of {node.label}: {error.error}"
            raise StepFailed(problem, error.remediation) from None
        finally:
            paused.reset(token)
        return given

    def argument(self, argument: Argument, annotation: Any) -> Any:
        name, form, blobs, keys, *_ = argument
        if form is Form.NOTHING:
            return None
        if form is Form.VALUE:
            return self.value(blobs[0], annotation, name)
        if form is Form.ITEM:
            return self._read(blobs[0], partial(self._item, blobs[0], keys[0]), annotation, name)
        if form is Form.BY_KEY and (table := self.table([argument], annotation)) is not None:
            return table
        item = annotation and _hints().item_of(annotation)
        values = [self.value(blob, item) for blob in blobs]
        return values if form is Form.LIST else dict(zip(keys, values, strict=True))

    def table(self, arguments: Sequence[Argument], annotation: Any) -> Any:
        """The values that these take as one table, each key's once. None if that is not asked for."""
        if annotation in _PLAIN:
            return None
        from barca_builtin.runtime.keyed_inputs import blobs_and_columns

        blobs, columns = blobs_and_columns(arguments)
        return self._values.plugins.hook("barca_read_table")(
            artifacts=[_Input(blob, self._values, partial(self._stored, blob)) for blob in blobs],
            columns=columns,
            annotation=annotation,
            parameter=arguments[0].parameter,
        )

    @contextmanager
    def _importing_as(self, producer: str) -> Iterator[None]:
        """A pickle names modules as the `sys.path` of its producer's file does."""
        self._producer = producer
        try:
            with self._importer.searching_from(producer):
                yield
        finally:
            self._producer = ""

    def value(self, blob: Blob, annotation: Any = None, parameter: str = "") -> Any:
        if blob.format == "json" and annotation in _PLAIN:
            return self._values.load(blob)
        return self._read(blob, partial(self._stored, blob), annotation, parameter)

    def _read(self, blob: Blob, load: Callable[[], Any], annotation: Any, parameter: str) -> Any:
        if blob.format in ("json", "pickle") and annotation in _PLAIN:
            return load()
        artifact = _Input(blob, self._values, load)
        read_as = self._values.plugins.hook("barca_read_as")
        found = read_as(artifact=artifact, annotation=annotation, parameter=parameter)
        return found if found is not None else artifact.loaded[0] if artifact.loaded else load()

    def _stored(self, blob: Blob) -> Any:
        try:
            return self._values.load(blob)
        except Lost as lost:
            is_import = isinstance(lost.__cause__, ImportError | AttributeError)
            if not (is_import and self._producer.endswith(".py")):
                raise
        ours = self._importer.current
        try:
            self._importer.enter(self._producer)  # It may add to `sys.path`.
            return self._values.load(blob)
        finally:
            if ours:
                self._importer.enter(ours)

    def _item(self, blob: Blob, key: object) -> Any:
        import io
        import pickle

        from barca_builtin.pickling import pickle_into

        if blob.digest not in self._last_dict:
            self._last_dict = {blob.digest: self.value(blob)}
        item = self._last_dict[blob.digest][key]
        if type(item) in (str, int, float, bool):
            return item
        # `deepcopy` would leave the objects inside a pandas column shared.
        pickle_into(item, copy := io.BytesIO(), by_value=True)
        return pickle.loads(copy.getbuffer())


def _takes_any(function: Callable[..., Any]) -> bool:
    return any(p.kind is p.VAR_KEYWORD for p in inspect.signature(function).parameters.values())


def _annotation(function: Any, name: str) -> Any:
    function = inspect.unwrap(getattr(function, "func", function))
    annotation = getattr(function, "__annotations__", {}).get(name)
    return annotation if annotation in _PLAIN else _hints().resolved(function, name)


def _hints() -> Any:
    from barca_builtin.runtime import hints

    return hints

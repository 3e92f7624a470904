"""Work other than steps that needs the user's code or values, and so is done in a worker."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from barca import keys
from barca.errors import StepFailed, UsageError
from barca.jobs import Outcome
from barca.model import NodeSpec
from barca.records import Blob

if TYPE_CHECKING:
    from barca.runtime.step import Runtime


def computed_keys(runtime: Runtime, node: NodeSpec) -> Outcome | UsageError:
    """The keys of each dimension that was written as an expression."""
    try:
        runtime.functions.of(node)
        given = runtime.functions.declaration(node).options["partitions"]
        wanted = [name for name, known, source in node.dimensions if known is None and not source]
        found = {name: keys.checked(given[name].value) for name in wanted}
        return Outcome(value=found, reads=runtime.shared_reads())
    except UsageError as error:
        return error.at(node.file, node.line)
    except BaseException as error:
        from barca.runtime.failures import import_error

        return import_error(error, node.file, runtime.layout)


def load(runtime: Runtime, node: NodeSpec, blob: Blob) -> Any:
    """A node's own result."""
    if blob[0] != "json":
        runtime.importer.look_from(node.file)
    return runtime.inputs.value(blob)


def entries(runtime: Runtime, node: NodeSpec, blob: Blob) -> dict[str, Any]:
    """The keys in a `partitions_from` source, and for a dict, the version of each one's value."""
    value = load(runtime, node, blob)
    if isinstance(value, Mapping):
        found = _keys_in(node, list(value))
        versions = [runtime.version_of(node, item) for item in value.values()]
        return {"keys": keys.to_json(found), "versions": versions}
    if isinstance(value, list | tuple | range | set | frozenset):
        from barca.nodes import partitions

        return {"keys": keys.to_json(_keys_in(node, partitions(value).value)), "versions": None}
    raise StepFailed(
        f"{node.label} returned a {type(value).__name__}, which holds no partition keys",
        "Return a list of keys, or a dict of keys to values.",
    )


def _keys_in(node: NodeSpec, given: list[Any]) -> tuple[Any, ...]:
    try:
        return keys.checked(given)
    except UsageError as error:
        raise StepFailed(
            f"in what {node.label} returned, {error.error}", error.remediation
        ) from None


def as_json(runtime: Runtime, node: NodeSpec, blobs: list[Blob]) -> list[Any]:
    from barca.runtime.jsonable import jsonable

    return [jsonable(load(runtime, node, blob)) for blob in blobs]

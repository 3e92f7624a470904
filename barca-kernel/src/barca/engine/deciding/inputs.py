"""The versions of a step's inputs once they are settled, or the input that holds it up."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from barca.digests import digest
from barca.engine import make
from barca.engine.deciding.decide import Culprit, Inputs, Obstacle
from barca.model import SAME_KEY, Role, Take
from barca.records import StepStatus
from barca.runs import BASIS, SEVERITY, USABLE
from barca.tuples import NamedTuple

if TYPE_CHECKING:
    from barca.engine.progress import Node, Step
    from barca.keys import KeyValue
    from barca.model import Edge

_BY_KEY = ""  # In place of a version that differs from key to key.
_GATES, _MAPPED, _ENTRY = Role.GATES, Take.MAPPED, Take.ENTRY


class SharedVersions(NamedTuple):
    """What is the same for all of a node's keys."""

    versions: list[str]  # Of its declared variables, then of its inputs.
    worst: Step | None  # Of the inputs that have no usable result.


def shared_versions(node: Node, variable: Callable[[str], str]) -> SharedVersions:
    names = node.spec.options.env
    versions = (
        [variable(name) or "unset---" for name in names] if names and node.kind.cached else []
    )
    worst = None
    for edge, upstream in node.inputs:
        version = _BY_KEY
        if edge.take is not _MAPPED:
            if upstream.status not in USABLE:
                worst = _worse(worst, upstream.worst)
            elif edge.take is not _ENTRY or not upstream.entries:
                version = upstream.version
            elif upstream.entries.versions is None:  # A list counts only if it has a parameter.
                version = upstream.version if edge.parameter else "-" * BASIS
        if edge.role is not _GATES:
            versions.append(version)
    return make(SharedVersions, (versions, worst))


def inputs_of(step: Step, shared: list[str], worst: Step | None) -> Inputs:
    """Given the `shared_versions` of its node."""
    for sources in step.sources:
        for source in sources:
            if source.status not in USABLE:
                worst = _worse(worst, source)
    if worst:
        return Inputs(None, _obstacle(worst))
    if _BY_KEY not in shared:
        return make(Inputs, (shared, None))
    own, all_sources = [], iter(step.sources)
    for edge, upstream in step.node.inputs:
        if edge.take is _MAPPED:
            sources = next(all_sources)
            if edge.role is not _GATES:
                own.append(_version_of(sources, edge, upstream))
        elif edge.take is _ENTRY and upstream.entries and upstream.entries.versions is not None:
            own.append(upstream.entries.versions[key_from(step, upstream)])
    rest = iter(own)
    return make(Inputs, ([version or next(rest) for version in shared], None))


def _version_of(sources: Sequence[Step], edge: Edge, upstream: Node) -> str:
    versions = [upstream.version_of(source.result) for source in sources if source.result]
    # A result's version covers its key. Its content does not, and the step may be told the key.
    if len(versions) == 1 and (not upstream.spec.options.cutoff or edge.mapping == SAME_KEY):
        return versions[0]
    return digest(*[source.key for source in sources], *versions)


def key_from(step: Step, source: Node) -> KeyValue:
    """The step's key in the dimension that `source` gives keys to."""
    if len(step.values) == 1:
        return step.values[0]
    pairs = zip(step.values, step.node.spec.dimensions, strict=True)
    return next(value for value, dimension in pairs if dimension.source == source.spec.id)


def version_names(node: Node) -> list[str]:
    """What each of a step's versions is the version of."""
    names = [f"variable {name}" for name in node.spec.options.env if node.kind.cached]
    for edge, upstream in node.inputs:
        if edge.role != Role.GATES:
            noun = "its value in" if edge.take == Take.ENTRY else "input"
            names.append(f"{noun} {upstream.spec.label}")
    return names


def _worse(one: Step | None, other: Step) -> Step:
    return one if one and _severity(one) >= _severity(other) else other


def _severity(step: Step) -> int:
    return SEVERITY[step.status or StepStatus.CACHED]


def _obstacle(step: Step) -> Obstacle:
    from barca.keys import step_name

    assert step.status
    node = step.node
    name = step_name(node.spec.label, step.key)
    origin = step.decision.held_by or Culprit(step.id, name)
    return Obstacle(step.status, name, origin, node.spec.options.cutoff or node.kind.polled)

"""Checks a request's parameter values, and finds the nodes that they make trials of."""

from __future__ import annotations

import json
import pickle
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from barca.digests import digest, digest_bytes
from barca.errors import UsageError, did_you_mean
from barca.records import Blob, Json
from barca.runs import Request, Trial, reach
from barca.tuples import NamedTuple
from barca_builtin.control import parameters
from barca_builtin.control.signatures import Parameter, parameters_of

if TYPE_CHECKING:
    from barca import Kernel
    from barca.model import Graph, NodeSpec

Values = dict[str, dict[str, Any]]  # By node id and parameter.


class _Setting(NamedTuple):
    name: str  # As it was given: `lr`, or `model.lr`.
    value: Any
    is_text: bool


def with_trials(kernel: Kernel, graph: Graph, request: Request) -> Request:
    """A value that is the parameter's default changes nothing."""
    needed = _needed(kernel, graph, request)
    values = _values(kernel, graph, needed, request)
    if not values:
        return request
    plain = {id: {n: parameters.as_json(v) for n, v in own.items()} for id, own in values.items()}
    reaching: dict[str, dict[str, Json]] = {}
    for id in sorted(values):
        for below in graph.made_from([id]) & needed:
            reaching.setdefault(below, {})[id] = plain[id]
    # What a trial refreshes has to stay out of sight too.
    for id in graph.made_from(_refreshed(graph, request, needed)) & needed:
        reaching.setdefault(id, dict(plain))
    trials = {id: Trial(json.dumps(found)) for id, found in reaching.items()}
    for id, own in values.items():
        arguments = {name: _blob(value) for name, value in own.items()}
        trials[id] = trials[id]._replace(version=digest(json.dumps(plain[id])), arguments=arguments)
    named = {f"{id}.{name}": value for id, own in plain.items() for name, value in own.items()}
    steering = request.steering._replace(trials=trials)
    return request._replace(steering=steering, detail={**request.detail, "params": named})


def _needed(kernel: Kernel, graph: Graph, request: Request) -> set[str]:
    targets = [graph.find(name).id for name in request.targets]
    if request.is_tick:
        targets = reach(graph, kernel.plugins, targets[0])
    kind, nodes = kernel.plugins.kind, graph.nodes.values()
    every = [node.id for node in nodes if request.command in ("status", kind(node.kind).command)]
    return graph.above(targets or every)


def _refreshed(graph: Graph, request: Request, needed: set[str]) -> set[str]:
    found = set(needed) if request.refresh_all else set()
    for name in request.refresh:
        with suppress(UsageError):  # Planning has the better message.
            found.add(graph.find(name).id)
    return found


def _values(kernel: Kernel, graph: Graph, needed: set[str], request: Request) -> Values:
    declared: dict[str, dict[str, Parameter]] = {}
    seen: dict[tuple[str, str], str] = {}
    values: Values = {}
    for setting in _settings(request.params):
        node, name = _owner(graph, needed, setting.name)
        if node.id not in declared:
            declared[node.id] = {each.name: each for each in parameters_of(kernel, graph, node)}
        parameter = declared[node.id][name]
        value = _converted(f"{node.label}.{name}", parameter, setting)
        text = json.dumps(parameters.as_json(value))
        if seen.setdefault((node.id, name), text) != text:
            remedy = "Give it once. To try several values, run the command for each."
            raise UsageError(f"{node.label}.{name} is given two values", remedy)
        if not (parameter.is_default_typed and text == json.dumps(parameter.default)):
            values.setdefault(node.id, {})[name] = value
    return {id: dict(sorted(values[id].items())) for id in sorted(values)}


def _settings(given: Mapping[str, Any] | Sequence[str]) -> Iterator[_Setting]:
    if isinstance(given, Mapping):
        yield from (_Setting(str(name), value, False) for name, value in given.items())
        return
    for text in given if isinstance(given, list | tuple) else [given]:
        name, equals, value = str(text).partition("=")
        if not (isinstance(text, str) and equals and name.strip()):
            raise UsageError(f"{text!r} sets no parameter", "Write NAME=VALUE or NODE.NAME=VALUE.")
        yield _Setting(name.strip(), value, True)


def _owner(graph: Graph, needed: set[str], given: str) -> tuple[NodeSpec, str]:
    """The node and the parameter that a name stands for."""
    owner, _, name = given.rpartition(".")
    nodes = [graph.find(owner)] if owner else list(graph.nodes.values())
    having = [node for node in nodes if name in node.options.params]
    in_run = [node for node in having if node.id in needed]
    if len(in_run) == 1:
        return in_run[0], name
    if in_run:
        choices = [f"{graph.short_name(node)}.{name}" for node in in_run[:10]]
        problem = f"the parameter '{name}' is ambiguous: {len(in_run)} nodes have it"
        raise UsageError(problem, f"Name one, as in {' or '.join(choices)}.")
    if having:
        problem = f"'{name}' is a parameter of {having[0].label}, which the targets do not need"
        raise UsageError(problem, "Leave it out, or name a target that needs it.")
    known = {
        f"{graph.short_name(node)}.{each}": each
        for node in graph.nodes.values()
        if node.id in needed
        for each in node.options.params
    }
    remedy = f"{did_you_mean(name, known.values())}Choose from: {', '.join(list(known)[:20])}."
    if not known or any(name in node.signature.parameters for node in nodes if node.id in needed):
        remedy = f'Give it a default, and add params=["{name}"] to its node\'s decorator.'
    raise UsageError(f"unknown parameter '{given}'", remedy)


def _converted(name: str, parameter: Parameter, setting: _Setting) -> Any:
    if not parameter.type:
        raise UsageError(
            f"{name} cannot be set for a run: {parameter.problem}",
            "Annotate it as a number, text, a date, a path, an enum, or a list or dict of those.",
        )
    convert = parameters.from_text if setting.is_text else parameters.from_value
    try:
        return convert(parameter.type, setting.value)
    except parameters.Misfit:
        raise UsageError(
            f"{name} cannot be {repr(setting.value)[:200]}: its type is {parameter.type}",
            f"Give a value of that type, such as its default, {json.dumps(parameter.default)}.",
        ) from None


def _blob(value: Any) -> Blob:
    """It travels with its job, whatever its size, since planning stores nothing."""
    data = pickle.dumps(value)
    return Blob("pickle", digest_bytes(data), len(data), data)

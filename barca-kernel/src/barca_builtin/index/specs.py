"""Checks a decorator's arguments and builds the node spec. Both indexers come through here."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from barca import keys
from barca.config import duration
from barca.errors import UsageError, did_you_mean, unknown
from barca.model import NO_OPTIONS, Choice, Dimension, Edge, NodeSpec, Options, SinkSpec, Take
from barca.nodes import Declaration, Freshness, Marker, Sink
from barca.plugins import Plugins
from barca.rules import FUNCTION, NodeKind

Reference = Callable[[Any], str | None]  # What names the node that an argument stands for.


def _number(value: Any, least: float) -> bool:
    return type(value) in (int, float) and least <= value < float("inf")


def _names(value: Any) -> bool:
    return isinstance(value, list | tuple) and all(type(name) is str and name for name in value)


def _plain(value: Any) -> bool:
    if type(value) is dict:
        return all(type(key) is str and _plain(item) for key, item in value.items())
    if type(value) in (list, tuple):
        return all(map(_plain, value))
    return value is None or type(value) in (str, int, float, bool)


# For each simple option: what it has to be, and the test.
_RULES: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "name": (
        "printable text with no comma",
        lambda v: type(v) is str and v.isprintable() and v.strip() == v != "" and "," not in v,
    ),
    "serializer": ("a format's name", lambda v: type(v) is str),
    "timeout_seconds": ("a number above 0", lambda v: _number(v, 1e-9)),
    "retries": ("the total attempts, at least 1", lambda v: type(v) is int and v >= 1),
    "retry_backoff": ("a number of seconds", lambda v: _number(v, 0)),
    "weight": ("a whole number, at least 1", lambda v: type(v) is int and v >= 1),
    "lookback": ("a number of keys, at least 1", lambda v: type(v) is int and v >= 1),
    "env": ("a list of variable names", _names),
    "params": ("a list of parameter names", _names),
    "limit": ("a limit's name, or a list of them", lambda v: _names([v]) or _names(v)),
    "description": ("text", lambda v: type(v) is str),
    "tags": ("a dict or list of text and numbers", lambda v: type(v) is not str and _plain(v)),
    "cutoff": ("True or False", lambda v: type(v) is bool),
    "deterministic": ("True or False", lambda v: type(v) is bool),
    "inputs": ("a dict of parameter names to nodes", lambda v: isinstance(v, Mapping)),
    "partitions": ("a dict of dimension names to keys", lambda v: isinstance(v, Mapping)),
    "escape_formulas": ("True or False", lambda v: type(v) is bool),
    "partition_by": ("a list of column names", _names),
    "rows_per_file": ("a whole number, at least 1", lambda v: type(v) is int and v >= 1),
}


def _check(option: str, value: Any) -> None:
    if option in _RULES:
        wanted, fits = _RULES[option]
        if not fits(value):
            raise UsageError(f"{option}={value!r} is not valid", f"Make it {wanted}.")


def build(
    node: NodeSpec,
    declaration: Declaration,
    sinks: Sequence[Sink],
    reference: Reference,
    plugins: Plugins,
) -> NodeSpec:
    """Complete a spec that has its name, place and signature. Inputs are left as references."""
    kind = plugins.kind(declaration.kind)
    id = declaration.options.get("name") or node.location
    inputs: tuple[Edge, ...] = ()
    dimensions: tuple[Dimension, ...] = ()
    options: dict[str, Any] = {}
    if kind.default_freshness != NO_OPTIONS.freshness.name:
        options["freshness"] = Choice(kind.default_freshness)
    for option, value in declaration.options.items():
        try:
            if option not in kind.options:
                raise _refusal(option, declaration.kind, kind)
            if value is None:
                continue
            _check(option, value)
            if option == "inputs":
                inputs = tuple(
                    [_edge(name, given, id, reference, plugins) for name, given in value.items()]
                )
            elif option == "partitions":
                dimensions = tuple(
                    _dimension(name, given, reference, plugins) for name, given in value.items()
                )
            elif option != "name":
                _add_option(options, option, value, plugins)
        except UsageError as error:
            problem = f"{node.name}: {error.error}"
            raise UsageError(problem, error.remediation, option=option) from None
    if sinks:
        options["sinks"] = tuple(_sink(sink, plugins) for sink in sinks)
    declared = Options(**options) if options else NO_OPTIONS
    if declared.outputs:
        _check_output_fields(node.name, declared.outputs, dimensions)
    if declared.freshness.name in kind.refused_freshness:
        raise UsageError(
            f"{node.name}: a {declaration.kind} cannot be {declared.freshness.name.title()}",
            "Give it a Schedule, or leave freshness out.",
        )
    place = node.name, declaration.kind, node.file, node.line
    node = NodeSpec(id, *place, inputs, dimensions, declared, node.signature, node.code)
    if declared.batch or declared.lookback:
        from barca_builtin.index.batch_options import check_keyed_options

        check_keyed_options(node)
    return node


def _refusal(option: str, name: str, kind: NodeKind) -> UsageError:
    return UsageError(
        f"'{option}' is not an option of @{name}",
        f"{did_you_mean(option, kind.options)}It takes: {', '.join(sorted(kind.options))}.",
    )


def _add_option(options: dict[str, Any], option: str, value: Any, plugins: Plugins) -> None:
    if option == "freshness":
        if not isinstance(value, Freshness):
            remedy = 'Use Always, Manual or Schedule("...").'
            raise UsageError(f"freshness={value!r} is not valid", remedy)
        plugins.policy(value.policy).check(value.settings)
        options[option] = Choice(value.policy, dict(value.settings))
    elif option == "params":
        options[option] = tuple(dict.fromkeys(value))
    elif option == "limit":
        options["limits"] = (value,) if type(value) is str else tuple(sorted(set(value)))
    elif option in ("max_age", "alert_after"):
        options[option] = duration(value)
    elif option == "batch":
        from barca_builtin.index.batch_options import grouping_of

        options[option] = grouping_of(value)
    elif option == "outputs":
        options.update({"keeps_outputs": False} if value is False else {option: _outputs(value)})
    elif option in _RULES:
        if option == "serializer":
            _check_serializer(value, plugins)
        options[option] = tuple(sorted(set(value))) if option == "env" else value
    elif _plain(value):
        options["extra"] = {**options.get("extra", {}), option: value}
    else:
        remedy = "Use text, numbers, lists and dicts."
        raise UsageError(f"{option}={value!r} is not plain data", remedy)


def _outputs(given: Any) -> tuple[str, ...]:
    is_list = isinstance(given, list | tuple)
    if not is_list or not all(isinstance(path, str | os.PathLike) and path for path in given):
        raise UsageError(f"outputs={given!r} is not valid", "Make it a list of paths, or False.")
    return tuple(sorted(map(os.fspath, given)))


def _check_output_fields(
    node: str, outputs: Sequence[str], dimensions: Sequence[Dimension]
) -> None:
    fields = dict.fromkeys(["env", *(dimension.name for dimension in dimensions)], "")
    for path in outputs:
        try:
            path.format_map(fields)
        except (LookupError, ValueError, AttributeError):
            raise UsageError(
                f"{node}: the braces in the output {path!r} name no dimension",
                f"Use {', '.join(f'{{{name}}}' for name in fields)}, or double a brace to keep it.",
                option="outputs",
            ) from None


def _check_serializer(name: str, plugins: Plugins) -> None:
    if name not in (names := plugins.names("barca_serializers")):
        problem = unknown("serializer", name, names)
        hint = " The table formats come with barca-frames." if "parquet" not in names else ""
        raise UsageError(problem.error, problem.remediation + hint)


def _source(value: Any, reference: Reference) -> str:
    if found := value if type(value) is str else reference(value):
        return found
    raise UsageError(
        f"{getattr(value, '__name__', None) or repr(value)} is not a node",
        'Pass a function decorated with @asset, @sensor or @task, or asset_ref("id").',
    )


def _choice(marker: Marker) -> Choice:
    if not _plain(dict(marker.settings)):
        remedy = "Use text, numbers, lists and dicts."
        raise UsageError(f"the settings of {marker.part} are not plain data", remedy)
    return Choice(marker.part, dict(marker.settings))


def _naming_its_function(marker: Marker, parameter: str) -> Marker:
    """A function is not plain data. A worker finds it again by the input's name."""
    if FUNCTION not in marker.settings:
        return marker
    if not callable(function := marker.settings[FUNCTION]):
        raise UsageError(f"{marker.part}() got {function!r}", "Pass a function that takes a key.")
    return Marker(
        marker.helper, marker.value, marker.part, {**marker.settings, FUNCTION: parameter}
    )


def _edge(name: Any, source: Any, own_id: str, reference: Reference, plugins: Plugins) -> Edge:
    if type(name) is not str or not name:
        raise UsageError(f"the input name {name!r} is not text", "Name a parameter.")
    if type(source) is not Marker:
        return Edge.to(name, _source(source, reference))
    if source.helper == "collect":
        return Edge.to(name, _source(source.value, reference), Take.COLLECT)
    if source.helper == "mapped":
        plugins.require("barca_key_mappings", source.part)
        upstream = own_id if source.value is None else _source(source.value, reference)
        return Edge.to(name, upstream, Take.MAPPED, _choice(_naming_its_function(source, name)))
    if source.helper == "last_result":
        return Edge.to(name, own_id, Take.LAST)
    raise UsageError(f"{source.helper}() is not an input", "Move it to partitions={...}.")


def _dimension(name: Any, given: Any, reference: Reference, plugins: Plugins) -> Dimension:
    if type(name) is not str or not name.isidentifier():
        raise UsageError(f"the dimension name {name!r} is not valid", "Name a parameter.")
    helper = given.helper if type(given) is Marker else None
    if helper == "partitions_from":
        return Dimension(name, source=_source(given.value, reference))
    if helper == "partitions":
        return Dimension(name, None if given.value is None else keys.checked(given.value))
    if helper == "key_space":
        plugins.key_space(given.part).check(given.settings)
        return Dimension(name, space=_choice(given))
    raise UsageError(
        f"the dimension '{name}' has no keys",
        "Give it partitions([...]), partitions_from(node) or periods(...).",
    )


def stray_sink(function: str) -> UsageError:
    return UsageError(f"{function} has @sink but is not a node", "Add @asset above it.")


def _sink(sink: Sink, plugins: Plugins) -> SinkSpec:
    if not isinstance(sink.path, str | os.PathLike) or not os.fspath(sink.path):
        raise UsageError(f"@sink got {sink.path!r}", 'Give it a path, as in @sink("out.json").')
    path = os.fspath(sink.path)
    options = {name: value for name, value in sink.options.items() if value is not None}
    for name, value in options.items():
        _check(name, value)
        if name == "serializer":
            _check_serializer(value, plugins)
        elif name != "escape_formulas" and not path.endswith("/"):
            raise UsageError(f"{name}= needs a dataset sink", "End the sink's path with '/'.")
    return SinkSpec(path, options)

"""Small stand-ins, so that the engine's parts run with no process, no disk and no waiting."""

from barca.digests import digest
from barca.model import Choice, Dimension, Edge, Graph, NodeSpec, Options, Origin, Take
from barca.records import Blob, Result
from barca.rules import FreshnessPolicy, NodeKind
from barca_builtin.freshness import Manual, Schedule
from barca_builtin.key_mappings import SameKey
from barca_builtin.kinds import Sensor, Task


class Rules:
    kind = {"asset": NodeKind(), "sensor": Sensor(), "task": Task()}.__getitem__
    policy = {"always": FreshnessPolicy(), "manual": Manual(), "schedule": Schedule()}.__getitem__
    key_mapping = {"aligned": SameKey()}.__getitem__


def node(id, *inputs, kind="asset", freshness="always", keys=None, **options):
    """An input is an id, or an `Edge`."""
    edges = tuple(given if isinstance(given, Edge) else Edge.to(given, given) for given in inputs)
    dimensions = () if keys is None else (Dimension("k", tuple(keys)),)
    options = Options(Choice(freshness), **options)
    return NodeSpec(id, id, kind, "p.py", 1, edges, dimensions, options, definition=f"code of {id}")


def same_key(id):
    return Edge.to(id, id, Take.MAPPED, Choice("aligned"))


def collected(id):
    return Edge.to(id, id, Take.COLLECT)


def graph(*nodes):
    return Graph({each.id: each for each in nodes}, Origin())


def blob(text="1"):
    return Blob("json", digest(text), len(text), text.encode())


def result(spec, *versions, key="", uid=1, run_id="earlier"):
    """One that the node made from inputs with these versions."""
    cache_key = digest(spec.definition, key, *versions)
    version = digest(cache_key)
    return Result(spec.id, key, cache_key, uid, spec.definition, "", version, "", blob(), 0, run_id)

"""The built-in kinds, as they differ from assets."""

from collections.abc import Callable
from typing import Any

from barca.errors import StepFailed
from barca.model import NodeSpec
from barca.rules import NodeKind

_UNCACHED = NodeKind.options - {"cutoff", "deterministic", "max_age", "lookback", "outputs"}


class Sensor(NodeKind):
    version = ""
    decorator = "barca.sensor"
    default_freshness = "manual"
    refused_freshness = ("always",)
    options = _UNCACHED - {"batch", "inputs"}
    cached = False
    polled = True

    def result(self, returned: Any) -> Any:
        flagged = type(returned) is tuple and len(returned) == 2 and type(returned[0]) is bool
        return returned[1] if flagged else returned


class Task(NodeKind):
    version = ""
    decorator = "barca.task"
    command = "run"
    options = _UNCACHED
    cached = False
    acts = True
    free_parameters = True


class Unloaded(NodeKind):
    """Stands in for a gate whose file does not load: see `barca_builtin.loading.gates`."""

    version = ""
    decorator = ""
    takes_keys = False
    gates = True

    def function(self, node: NodeSpec) -> Callable[..., Any]:
        raise StepFailed(node.options.description or "", "Correct that, so that it can run.")

"""Sensors and tasks, as they differ from assets."""

from typing import Any

from barca.rules import NodeKind

_UNCACHED = NodeKind.options - {"cutoff", "deterministic", "max_age", "outputs"}


class Sensor(NodeKind):
    version = ""
    decorator = "barca.sensor"
    default_freshness = "manual"
    refused_freshness = ("always",)
    options = _UNCACHED - {"inputs"}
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

"""numpy opens files through Python, maps included. Only its test for a missing one is hidden."""

from typing import Any

from barca.values import reducers
from barca_frames.adapters.watch import reads, watch


def _reduce(array: Any) -> Any:
    """Pickle keeps an array read-only, and a consumer's copy is its own to change."""
    return (array if array.flags.writeable else array.copy("K")).__reduce_ex__(5)


def adapt(numpy: Any) -> None:
    reducers[numpy.ndarray] = _reduce
    watch(numpy, _text_file, "loadtxt genfromtxt fromregex")


def _text_file(arguments: tuple[Any, ...], options: dict[str, Any]) -> None:
    if not (arguments and isinstance(arguments[0], list | tuple)):  # Those would be lines.
        reads(0, "fname file")(arguments, options)

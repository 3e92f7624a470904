"""pandas opens files through Python or pyarrow, except for these two formats."""

from typing import Any

from barca_frames.adapters.watch import argument, read, reads, watch, writing


def _store(arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    path, mode = argument(arguments, options, 1, "path"), argument(arguments, options, 2, "mode")
    if mode != "w":
        read(path)
    return None if mode == "r" else writing(path)


def adapt(pandas: Any) -> None:
    watch(pandas, reads(0, "path path_or_buf"), "read_spss read_hdf")
    watch(pandas.HDFStore, _store, "__init__")

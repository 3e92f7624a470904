"""Tables as Parquet files."""

from functools import partial
from typing import Any

from barca.values import Artifact
from barca_frames.stored import Stored, store

dump = partial(store, format="parquet")


def load(artifact: Artifact) -> Any:
    return Stored(artifact).load()

"""Tables as uncompressed Arrow IPC files, which readers map rather than parse."""

from functools import partial
from typing import Any

from barca.values import Artifact
from barca_frames.stored import Stored, store

dump = partial(store, format="arrow")


def load(artifact: Artifact) -> Any:
    return Stored(artifact).load()

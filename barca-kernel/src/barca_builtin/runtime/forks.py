"""Carries what a forked child reads and writes, as in a process pool, back to its step."""

from __future__ import annotations

import os
import pickle
from collections.abc import Iterator
from tempfile import TemporaryFile
from typing import Any


class Spool:
    def __init__(self) -> None:
        self.parent = os.getpid()
        self.file = TemporaryFile("a+b", buffering=0)  # noqa: SIM115 (closed by `drain`)

    @property
    def is_in_child(self) -> bool:
        return os.getpid() != self.parent

    def forward(self, *message: Any) -> bool:
        """In a child, pass the message on and return True."""
        if in_child := self.is_in_child:
            self.file.write(pickle.dumps(message))  # One appending write, so children do not mix.
        return in_child

    def drain(self) -> Iterator[tuple[Any, ...]]:
        with self.file as file:
            size = os.fstat(file.fileno()).st_size
            file.seek(0)
            while file.tell() < size:
                yield pickle.load(file)

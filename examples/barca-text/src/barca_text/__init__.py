"""Stores strings as plain text files, and adds the command `barca words`."""

from typing import Any

from barca import hookimpl
from barca.plugins import LazyCommand

BARCA_API = 2


class Text:
    def accepts(self, value: Any) -> bool:
        return False  # Only for nodes that ask, with serializer="txt".

    def dump(self, value: Any, out: Any) -> None:
        if type(value) is not str:
            raise TypeError("only a string can be stored as text")
        out.write(value.encode())

    def load(self, artifact: Any) -> Any:
        return artifact.read().decode()


@hookimpl
def barca_serializers() -> dict[str, Text]:
    return {"txt": Text()}


@hookimpl
def barca_commands() -> dict[str, LazyCommand]:
    return {"words": LazyCommand("barca_text.words", "Count the words in an asset")}

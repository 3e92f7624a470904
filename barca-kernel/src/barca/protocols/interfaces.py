"""What people use: commands, the operations of `docs/control.md`, and the Python interface."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeVar, Unpack

if TYPE_CHECKING:
    from argparse import ArgumentParser, Namespace
    from contextlib import AbstractContextManager

    from barca.api_types import (
        ChangeOptions,
        Document,
        Path,
        RunOptions,
        Target,
        Targets,
    )
    from barca.keys import SelectionText
    from barca.model import Graph
    from barca.protocols.participants import Fallback, RunContext
    from barca.records import (
        Result,
    )
    from barca.runs import Request, RunReport

_Kernel = TypeVar("_Kernel", contravariant=True)  # `barca.Kernel`, which is made of these parts.


class Command(Protocol[_Kernel]):
    help: str

    def configure(self, parser: ArgumentParser) -> None:
        """Add arguments. `--json`, `--pretty`, `--env`, `--store` and the like are there."""

    def run(self, kernel: _Kernel, arguments: Namespace) -> int:
        """Return the exit code, or raise `BarcaError`. `arguments.json` says how to print."""


class Control(Protocol):
    """Parameters, retries, deferring, and going back. `docs/control.md` has the options."""

    def steer(self, graph: Graph, request: Request) -> Request:
        """Check `params`, `defer` and `retry_of`, and give the request its `steering`."""

    def turn_to_retry(self, request: Request) -> AbstractContextManager[None]:
        """Wait for any other retry of the same run, since both would find the same work undone."""

    def fallback(self, run: RunContext) -> Fallback: ...
    def retry_request(self, run_id: str | None = None, again: bool = False) -> Request:
        """For what a run left undone. With `again`, for all of it."""

    def recall(self, request: Request) -> RunReport:
        """Carry out a request that has `at`."""

    def results_at(
        self, id: str, run_id: str, partition: SelectionText = None
    ) -> dict[str, Result]:
        """By key, the results of a node that a run had."""

    def parameters(self, graph: Graph, name: str) -> list[Document]: ...
    def compare(
        self, graph: Graph, name: str, partition: SelectionText = None, limit: int = 10
    ) -> Document: ...
    def pin(
        self, graph: Graph, name: str, at: str | None = None, **options: Unpack[ChangeOptions]
    ) -> Document: ...
    def unpin(self, graph: Graph, name: str, **options: Unpack[ChangeOptions]) -> Document: ...
    def accept(
        self, graph: Graph, name: str, from_id: str | None = None, **options: Unpack[ChangeOptions]
    ) -> Document: ...
    def forget(self, graph: Graph, name: str, **options: Unpack[ChangeOptions]) -> Document: ...


class PythonInterface(Protocol):
    """What is behind the methods of `Kernel` that take functions and give values or documents."""

    def values(
        self, command: str, target: Targets, files: Sequence[Path], options: RunOptions
    ) -> Any: ...
    def plan(self, target: Targets, files: Sequence[Path], options: RunOptions) -> Document: ...
    def status(self, target: Targets, files: Sequence[Path]) -> Document: ...
    def history(self, limit: int | None) -> list[Document]: ...
    def stats(self, target: str, files: Sequence[Path]) -> Document: ...
    def tick(self, target: Targets, files: Sequence[Path]) -> RunReport: ...
    def retry(self, run_id: str | None) -> Any: ...
    def locate(self, target: Target) -> tuple[Graph, str]:
        """A graph that has the node, and its name there."""

    def identify(self, target: Target, graph: Graph) -> str:
        """The id of the node that a name or a function stands for."""

"""`barca unpin`."""

from argparse import ArgumentParser, Namespace

from barca import Kernel, console
from barca_cli import acting


def configure(parser: ArgumentParser) -> None:
    acting.configure(parser)
    console.add_examples(parser, {"model": "go back to its latest result"})


def run(kernel: Kernel, arguments: Namespace) -> int:
    graph = kernel.graph(arguments.paths)
    done = kernel.control.unpin(graph, arguments.node, **acting.options(arguments))
    return acting.report(done, arguments, "Unpinned", acting.subject(done))

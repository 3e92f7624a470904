"""`barca accept`."""

from argparse import ArgumentParser, Namespace

from barca import Kernel, console
from barca_cli import acting

EXAMPLES = {
    'raw --reason "a longer timeout"': "keep its results, although its code has changed",
    "orders --from old.py:raw": "give it the results that it had before it was moved or renamed",
}


def configure(parser: ArgumentParser) -> None:
    acting.configure(parser)
    parser.add_argument("--from", dest="from_id", metavar="OLD_ID", help="the id that it had")
    console.add_examples(parser, EXAMPLES)


def run(kernel: Kernel, arguments: Namespace) -> int:
    graph, options = kernel.graph(arguments.paths), acting.options(arguments)
    done = kernel.control.accept(graph, arguments.node, arguments.from_id, **options)
    source = f" from {console.safe(done['from_id'])}" if done["from_id"] else ""
    return acting.report(done, arguments, "Accepted", acting.subject(done) + source)

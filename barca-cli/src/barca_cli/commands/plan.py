"""`barca plan`."""

from argparse import ArgumentParser, Namespace

from barca import Kernel, console
from barca.runs import Request
from barca_cli.parser import targets_and_paths
from barca_views.nodes import plan

EXAMPLES = {
    "total": "list the steps that `total` needs; `barca get --dry-run` says which would run",
}


def configure(parser: ArgumentParser) -> None:
    console.add_targets(parser)
    parser.add_argument("--partition", action="append", metavar="DIM=KEYS", help="only these keys")
    console.add_examples(parser, EXAMPLES)


def run(kernel: Kernel, arguments: Namespace) -> int:
    targets, paths = targets_and_paths(kernel, arguments)
    request = Request("status", targets, paths, partition=arguments.partition, every_key=False)
    document = plan(kernel, kernel.execute(request))
    if arguments.json:
        console.print_json(document)
        return 0
    phases = enumerate(document["phases"], 1)
    rows = [
        (depth, s["id"], "?" if s["keys"] is None else s["keys"])
        for depth, p in phases
        for s in p["steps"]
    ]
    console.print_table(("DEPTH", "NODE", "STEPS"), rows)
    print(f"\n{document['total_steps']} steps, on up to {document['pool_size']} workers")
    return 0

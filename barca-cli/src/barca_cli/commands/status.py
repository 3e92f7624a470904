"""`barca status`."""

from argparse import ArgumentParser, Namespace
from typing import Any

from barca import console
from barca.engine.request import Request
from barca.errors import unknown
from barca.kernel import Kernel
from barca.views.nodes import STATES, status


def configure(parser: ArgumentParser) -> None:
    console.add_targets(parser)
    parser.add_argument(
        "--state", type=console.names, metavar="a,b", help=f"only these: {', '.join(STATES)}"
    )
    parser.add_argument(
        "--problems", action="store_true", help="only the nodes that need attention"
    )
    console.add_limit(parser)
    console.add_fields(parser)


def run(kernel: Kernel, arguments: Namespace) -> int:
    targets, paths = console.targets_and_paths(arguments.words)
    wanted = arguments.state or STATES
    for state in set(wanted) - set(STATES):
        raise unknown("state", state, STATES)
    if arguments.problems:
        wanted = set(wanted) - {"cached", "always_runs"}
    document = status(kernel.execute(Request(command="status", targets=targets, paths=paths)))
    document["nodes"] = [node for node in document["nodes"] if node["cache"]["state"] in wanted]
    console.shorten(document, "nodes", arguments, ("partitions", "description", "tags"))
    if arguments.json:
        console.print_json(document)
        return 0
    console.print_table(
        ("NODE", "STATE", "KEYS", "LAST RESULT (UTC)", "WHY"),
        map(_row, document["nodes"]),
        status=1,
    )
    counts = [
        f"{count} {state.replace('_', ' ')}"
        for state, count in document["summary"].items()
        if count
    ]
    print("\n" + (", ".join(counts) or "no nodes"))
    return 0


def _row(node: dict[str, Any]) -> tuple[Any, ...]:
    cache, parts, last = node["cache"], node.get("partitions"), node["last_materialization"]
    why = "" if cache["state"] in ("cached", "always_runs") else cache["detail"]
    keys = parts and f"{parts['cached']}/{parts['total']}"
    return node["id"], cache["state"], keys, last and last["created_at"], why

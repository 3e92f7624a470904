"""`barca list`."""

from argparse import ArgumentParser, Namespace

from barca import console
from barca.kernel import Kernel
from barca.views.nodes import listing


def configure(parser: ArgumentParser) -> None:
    console.add_paths(parser)
    parser.add_argument(
        "--inactive", action="store_true", help="list the nodes that only history still has"
    )
    console.add_limit(parser)
    console.add_fields(parser)


def run(kernel: Kernel, arguments: Namespace) -> int:
    document = listing(kernel, kernel.graph(arguments.paths))
    if arguments.inactive:
        from barca.views.lineage import inactive

        document["nodes"] = inactive(kernel.reader, kernel.graph())
        document["total"] = len(document["nodes"])
    console.shorten(document, "nodes", arguments, ("schedule", "next_fire", "description", "tags"))
    nodes = document["nodes"]
    if arguments.json:
        console.print_json(document)
    elif arguments.inactive:
        console.print_table(
            ("NODE", "LAST SEEN AT"), [(node["id"], node["location"]) for node in nodes]
        )
    else:
        rows = [
            (
                n["id"],
                n["kind"],
                n.get("schedule") or n["freshness"],
                ", ".join(i.rpartition(":")[2] for i in n["inputs"]),
            )
            for n in nodes
        ]
        console.print_table(("NODE", "KIND", "FRESHNESS", "INPUTS"), rows)
    return 0

"""`barca list`."""

from argparse import ArgumentParser, Namespace

from barca import Kernel, console
from barca_views.nodes import listing

EXAMPLES = {
    "": "list every node of the project",
    "reports/ --fields id,kind": "list one folder's nodes, as short JSON",
}


def configure(parser: ArgumentParser) -> None:
    console.add_paths(parser)
    parser.add_argument(
        "--inactive", action="store_true", help="list the nodes that only history still has"
    )
    console.add_limit(parser)
    console.add_fields(parser)
    console.add_examples(parser, EXAMPLES)


def run(kernel: Kernel, arguments: Namespace) -> int:
    document = listing(kernel, kernel.graph(arguments.paths))
    if arguments.inactive:
        from barca_views.lineage import inactive

        document["nodes"] = inactive(kernel.reader, kernel.graph())
        document["total"] = len(document["nodes"])
    console.shorten(
        document, "nodes", arguments, ("schedule", "next_fire", "description", "tags"), 100
    )
    nodes = document["nodes"]
    if arguments.json:
        console.print_json(document)
        return 0
    if arguments.inactive:
        console.print_table(
            ("NODE", "LAST SEEN AT"), [(node["id"], node["location"]) for node in nodes]
        )
    else:
        rows = [
            (
                n["id"],
                n["kind"],
                n.get("schedule") or n["freshness"],
                console.few([id.rpartition(":")[2] for id in n["inputs"]]),
            )
            for n in nodes
        ]
        console.print_table(("NODE", "KIND", "FRESHNESS", "INPUTS"), rows)
    console.print_hint(document)
    return 0

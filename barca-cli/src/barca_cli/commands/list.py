"""`barca list`."""

from argparse import ArgumentParser, Namespace

from barca import Kernel, console
from barca.errors import UsageError
from barca_cli.parser import add_server, server_of
from barca_views import Document
from barca_views.nodes import list_of

EXAMPLES = {
    "": "list every node of the project",
    "reports/ --fields id,kind": "list one folder's nodes, as short JSON",
}


def configure(parser: ArgumentParser) -> None:
    console.add_paths(parser)
    parser.add_argument(
        "--inactive", action="store_true", help="list the nodes that only history still has"
    )
    parser.add_argument(
        "--groups", action="store_true", help="list the groups, and what is in each"
    )
    console.add_limit(parser)
    console.add_fields(parser)
    add_server(parser)
    console.add_examples(parser, EXAMPLES)


def run(kernel: Kernel, arguments: Namespace) -> int:
    if arguments.groups and (arguments.inactive or arguments.fields or arguments.limit is not None):
        raise UsageError("--groups lists all groups, whole", "Leave out the other options.")
    paths = [] if arguments.inactive else arguments.paths
    asked = {"groups": arguments.groups, "inactive": arguments.inactive}
    if server := server_of(kernel, arguments):
        document = server.get("/cli/list", files=server.files(paths), **asked)
    else:
        document = list_of(kernel, kernel.graph(paths), **asked)
    if arguments.groups:
        (console.print_json if arguments.json else _print_groups)(document)
        return 0
    console.shorten(
        document,
        "nodes",
        arguments,
        ("schedule", "timezone", "next_fire", "description", "tags"),
        100,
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
                _when(n),
                console.few([id.rpartition(":")[2] for id in n["inputs"]]),
            )
            for n in nodes
        ]
        console.print_table(("NODE", "KIND", "FRESHNESS", "INPUTS"), rows)
    console.print_hint(document)
    return 0


def _when(node: Document) -> str:
    cron = node.get("schedule") or node["freshness"]
    zone = f" ({node['timezone']})" if "timezone" in node else ""
    return (cron if isinstance(cron, str) else "; ".join(cron)) + zone


def _print_groups(document: Document) -> None:
    groups = {group["id"]: group for group in document["groups"]}
    nested = {member for group in groups.values() for member in group["members"]}
    pending = [(id, 0) for id in reversed(groups) if id not in nested]
    while pending:
        id, depth = pending.pop()
        if group := groups.get(id):
            pending += [(member, depth + 1) for member in reversed(group["members"])]
        print(
            "  " * depth
            + console.safe(f"{group['name']} [{id}] → {group['output']}" if group else id)
        )
    if not groups:
        print("no groups")

"""`barca status`."""

from argparse import ArgumentParser, Namespace

from barca import Kernel, console
from barca.errors import unknown
from barca_cli.parser import add_server, server_of, targets_and_paths
from barca_views import html as table
from barca_views.nodes import status
from barca_views.states import Condition, State, survey

STATES = [*map(str, State), *map(str, Condition)]
_MAY_LACK = """
    partitions description tags last_failure schedule why blocked_by running params limits severity
    pinned accepted
""".split()
EXAMPLES = {
    "--problems": "show what is stale, has failed or has never run",
    "total": "show `total` and all that it needs",
}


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
    add_server(parser)
    console.add_examples(parser, EXAMPLES)


def run(kernel: Kernel, arguments: Namespace) -> int:
    targets, paths = targets_and_paths(kernel, arguments)
    wanted = arguments.state or STATES
    for state in set(wanted) - {*STATES, "unsynced"}:
        raise unknown("state", state, STATES)
    if server := server_of(kernel, arguments):
        document = server.get("/cli/status", targets=targets, files=server.files(paths))
    else:
        document = status(kernel, survey(kernel, kernel.graph(paths), targets))
    nodes = [n for n in document["nodes"] if n["state"] in wanted or n["cache"]["state"] in wanted]
    document["nodes"] = list(filter(table.needs_attention, nodes)) if arguments.problems else nodes
    if arguments.state or arguments.problems:
        asked = {"states": arguments.state, "problems": arguments.problems}
        document["filter"] = {name: value for name, value in asked.items() if value}
        document["total"] = len(document["nodes"])
    console.shorten(document, "nodes", arguments, _MAY_LACK, 100)
    if arguments.json:
        console.print_json(document)
        return 0
    if document["nodes"]:
        columns = [name.upper() for name in table.COLUMNS]
        console.print_table(columns, map(table.row, document["nodes"]), status=1)
        console.print_hint(document)
        print()
    print(table.summary(document))
    return 0

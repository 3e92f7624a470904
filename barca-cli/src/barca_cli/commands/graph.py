"""`barca graph`."""

from argparse import ArgumentParser, Namespace

from barca import Kernel, console
from barca.errors import UsageError
from barca_cli import drawing
from barca_cli.parser import targets_and_paths
from barca_views.nodes import listing

_DRAWINGS = {"text": drawing.text, "mermaid": drawing.mermaid, "dot": drawing.dot}
EXAMPLES = {
    "total": "draw `total`, all that it needs and all that needs it",
    "--mermaid > graph.mmd": "write the whole graph for a Markdown page",
    "--dot | dot -Tsvg > graph.svg": "render it with Graphviz",
}


def configure(parser: ArgumentParser) -> None:
    console.add_targets(parser)
    add = parser.add_argument
    add("--format", choices=(*_DRAWINGS, "json"), help="default: text, or JSON when piped")
    for name in ("mermaid", "dot"):
        help = f"the same as --format {name}"
        add(f"--{name}", action="store_const", dest="format", const=name, help=help)
    console.add_examples(parser, EXAMPLES)


def run(kernel: Kernel, arguments: Namespace) -> int:
    format = arguments.format or ("json" if arguments.json else "text")
    if arguments.json_flag and format != "json":
        raise UsageError(f"both JSON and {format} were asked for", "Leave out --json.")
    targets, paths = targets_and_paths(kernel, arguments)
    graph = kernel.graph(paths)
    ids = [graph.find(name).id for name in targets]
    shown = graph.above(ids) | graph.below(ids) if ids else graph.nodes
    nodes = {node["id"]: node for node in listing(kernel, graph)["nodes"] if node["id"] in shown}
    for node in nodes.values():
        node["inputs"] = [id for id in node["inputs"] if id in nodes]
    if format == "json":
        edges = [{"from": up, "to": id} for id, node in nodes.items() for up in node["inputs"]]
        console.print_json({"nodes": list(nodes.values()), "edges": edges})
    else:
        for node in nodes.values():
            node.update(drawing.looks_of(kernel.plugins.kind(node["kind"])))
        print("\n".join(_DRAWINGS[format](nodes)) or "no nodes")
    return 0

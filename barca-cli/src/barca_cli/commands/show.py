"""`barca show`."""

from argparse import ArgumentParser, Namespace
from typing import Any

from barca import console
from barca.kernel import Kernel
from barca.views.lineage import lineage


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("node", help="a node's name or id; it may be one that no longer exists")
    console.add_paths(parser)
    console.add_limit(parser)


def run(kernel: Kernel, arguments: Namespace) -> int:
    limit = 2**62 if arguments.all else arguments.limit or (100 if arguments.json else 10)
    document = lineage(kernel, arguments.node, arguments.paths, limit)
    if arguments.json:
        console.print_json(document)
    else:
        _print(document)
    return 0


def _heading(text: str) -> None:
    print("\n" + console.paint(text, "bold"))


def _print(node: dict[str, Any]) -> None:
    cache = node.get("cache", {"state": "inactive", "detail": "no file defines it any more"})
    title, state = console.paint(console.safe(node["id"]), "bold"), cache["state"]
    print(f"{title}  {console.paint(state, state)}: {console.safe(cache['detail'])}")
    if node.get("description"):
        print(console.safe(node["description"], lines=True))
    print("\n" + console.safe(node["definitions"][0]["source"], lines=True))
    _heading("Definitions")
    rows = [
        (d["definition_hash"][:8], d["location"], d["created_at"], "live" * d["live"])
        for d in node["definitions"]
    ]
    console.print_table(("HASH", "LOCATION", "FIRST SEEN (UTC)", ""), rows)
    if node["materializations"]:
        _heading("Results")
        results = [
            (m["created_at"], m.get("partition"), m["definition_hash"][:8], m["format"],
             console.size(m["size_bytes"]), m["run_id"],
             "current" if m["current"] else "superseded")
            for m in node["materializations"]
        ]  # fmt: skip
        console.print_table(
            ("MADE (UTC)", "KEY", "DEFINITION", "FORMAT", "SIZE", "RUN", ""), results
        )
    if node["reads"]:
        _heading("Observed reads")
        console.print_table(
            ("KIND", "NAME"), [(r["kind"], r.get("version") or r["name"]) for r in node["reads"]]
        )

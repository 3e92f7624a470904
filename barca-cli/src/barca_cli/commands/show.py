"""`barca show`."""

from argparse import ArgumentParser, Namespace

from barca import Kernel, console
from barca_views import Document
from barca_views.changes import changes
from barca_views.lineage import lineage

EXAMPLES = {
    "total": "show its code, its past definitions and results, and what it read",
    "total --diff": "show what has changed since its last result",
}


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("node", help="a node's name or id; it may be one that no longer exists")
    console.add_paths(parser)
    parser.add_argument(
        "--diff", action="store_true", help="show what has changed since its last result"
    )
    console.add_limit(parser)
    console.add_examples(parser, EXAMPLES)


def run(kernel: Kernel, arguments: Namespace) -> int:
    if arguments.diff:
        document = changes(kernel, arguments.node, arguments.paths)
    else:
        limit = (100 if arguments.json else 10) if arguments.limit is None else arguments.limit
        document = lineage(
            kernel, arguments.node, arguments.paths, 2**62 if arguments.all else limit
        )
    show = console.print_json if arguments.json else _print_changes if arguments.diff else _print
    show(document)
    return 0


def _heading(text: str) -> None:
    print("\n" + console.paint(text, "bold"))


def _print_state(node: Document) -> None:
    cache = node.get("cache", {"state": "inactive", "detail": "no file defines it any more"})
    title = console.paint(console.safe(node["id"]), "bold")
    state, why = node.get("state", cache["state"]), node.get("why", cache["detail"])
    print(f"{title}  {console.paint(state, state)}: {console.safe(why)}")
    for other in node.get("related", ()):
        print(console.safe(f"{other['relation'].replace('_', ' ')} {other['id']}, it seems"))


def _print_changes(node: Document) -> None:
    _print_state(node)
    if since := node["since"]:
        verb = "Changes" if node["changed"] else "Nothing has changed"
        print(f"{verb} since its result of {since['created_at']} UTC (run {since['run_id']})")
    for part in node["code"]:
        _heading(console.safe(f"{part['name']} ({part['change']})"))
        for line in console.safe(part["diff"], lines=True).splitlines():
            print(console.paint(line, {"+": "green", "-": "red", "@": "cyan"}.get(line[:1], "")))
    for title in ("inputs", "reads"):
        if node[title]:
            _heading(title.title())
        for entry in node[title]:
            where = f" ({console.few(entry['keys'], 3)})" if entry["keys"] else ""
            print(" ", console.safe(entry["detail"] + where))


def _print(node: Document) -> None:
    _print_state(node)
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
             "current" if m["current"] else "trial" if m["trial"] else "superseded")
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

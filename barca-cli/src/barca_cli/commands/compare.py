"""`barca compare`."""

import json
from argparse import ArgumentParser, Namespace
from typing import Any

from barca import Kernel, console
from barca_views import Document

EXAMPLES = {
    "model": "list its latest results, with their parameters, notes and small values",
    "sales --partition day=2026-03-01": "only those of this key",
}
_WIDEST = 32
_FLAGS = ("served", "pinned", "trial", "accepted")


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("node", help="a node's name or id; it may be one that no longer exists")
    console.add_paths(parser)
    parser.add_argument("--partition", action="append", metavar="DIM=KEYS", help="only these keys")
    console.add_limit(parser)
    console.add_examples(parser, EXAMPLES)


def run(kernel: Kernel, arguments: Namespace) -> int:
    limit = (100 if arguments.json else 10) if arguments.limit is None else arguments.limit
    graph, most = kernel.graph(arguments.paths), 2**62 if arguments.all else limit
    found = kernel.control.compare(graph, arguments.node, arguments.partition, most)
    console.shorten(found, "results", arguments)
    if arguments.json:
        console.print_json(found)
    elif not found["total"]:
        print(f"{console.safe(found['id'])} has no result yet.")
    else:
        _print(found)
    return 0


def _short(value: Any) -> str:
    text = f"{value:.6g}" if type(value) is float else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _WIDEST else text[: _WIDEST - 1] + "…"


def _print(found: Document) -> None:
    results = found["results"]
    # Only the present code's defaults are known, and only if they depend on nothing else.
    defaults = {
        each["name"]: "default" if each.get("default_may_vary") else _short(each["default"])
        for each in found["parameters"]
    }
    params = list(dict.fromkeys([*defaults, *(name for r in results for name in r["params"])]))
    notes = list(dict.fromkeys(name for result in results for name in result["notes"]))
    has_keys = any("partition" in result for result in results)

    def row(result: Document) -> list[str | None]:
        known = defaults if result["definition_hash"] == found["definition_hash"] else {}
        given, noted = result["params"], result["notes"]
        size = f"({result['format']}, {console.size(result['size_bytes'])})"
        return [
            result["run_id"],
            result["created_at"],
            *[result.get("partition")] * has_keys,
            ", ".join(flag for flag in _FLAGS if result[flag]),
            *[_short(given[n]) if n in given else known.get(n, "default") for n in params],
            *[_short(noted[name]) if name in noted else None for name in notes],
            _short(result["value"]) if "value" in result else size,
            None if result["differs"] is None else ", ".join(result["differs"]) or "nothing",
        ]

    columns = [
        "RUN",
        "MADE (UTC)",
        *["KEY"] * has_keys,
        "IS",
        *params,
        *notes,
        "VALUE",
        "DIFFERS IN",
    ]
    console.print_table(columns, map(row, results))
    console.print_hint(found)

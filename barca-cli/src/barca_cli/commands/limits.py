"""`barca limits`."""

from argparse import ArgumentParser, Namespace

from barca import Kernel, console
from barca_views import Document
from barca_views.limits import limits


def configure(parser: ArgumentParser) -> None:
    console.add_examples(parser, {"": "see why a step with `limit=` has not started"})


def _named(users: list[Document]) -> str:
    return ", ".join(f"{user['node_id']} (run {user['run_id']})" for user in users)


def run(kernel: Kernel, arguments: Namespace) -> int:
    found = limits(kernel)
    if arguments.json:
        console.print_json({"limits": found})
    elif not found:
        print("barca.toml has no [limits].")
    else:
        rows = [
            (
                limit["name"],
                f"{sum(holder['places'] for holder in limit['holders'])}/{limit['places']}",
                _named(limit["holders"]),
                _named(limit["waiting"]),
            )
            for limit in found
        ]
        console.print_table(("LIMIT", "IN USE", "HELD BY", "WAITING"), rows)
    return 0

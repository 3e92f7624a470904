"""What `pin`, `unpin`, `accept` and `forget` share: their options, and their report."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import Any

from barca import console
from barca_views import Document


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("node", help="a node's name or id")
    console.add_paths(parser)
    add("--partition", action="append", metavar="DIM=KEYS", help="only these keys")
    add("--reason", default="", metavar="TEXT", help="say why, for history and status")
    add("--dry-run", action="store_true", help="say what would change, and change nothing")


def options(arguments: Namespace) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in ("partition", "reason", "dry_run")}


def subject(done: Document) -> str:
    """The node, or its keys."""
    if not (keys := done["keys"]):
        return console.safe(done["id"])
    listed = ", ".join(keys[:3]) + ", ..." * (done["steps"] > 3)
    return console.safe(f"{counted(done['steps'], 'key')} of {done['id']} ({listed})")


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def report(done: Document, arguments: Namespace, past_tense: str, what: str) -> int:
    if arguments.json:
        console.print_json(done)
    else:
        print(f"Would {done['command']}" if done["dry_run"] else past_tense, f"{what}.")
    for warning in done["warnings"]:
        console.note(f"note: {warning['message']}")
    return 0

"""What `get`, `run` and `retry` are to print. JSON needs no more than this module."""

from __future__ import annotations

from argparse import Namespace

from barca import console
from barca_views import Document
from barca_views.outcome import Printout

# Keys that `--fields` accepts although a step may not have them.
_STEP_FIELDS = (
    "status action reason detail attempts elapsed_seconds partitions error run_hash artifact "
    "changed warning env weight"
).split()


def printout_of(arguments: Namespace) -> Printout:
    wanted = arguments.output if arguments.output in ("value", "path") else None
    if arguments.dry_run:
        return Printout(None, None, lists_cached=False)
    if arguments.json_flag or (arguments.json and not wanted):
        return Printout(wanted, None, arguments.agent)
    return Printout(None, wanted or "preview", arguments.agent)


def print_outcome(document: Document, arguments: Namespace) -> None:
    if arguments.json:
        console.shorten(document, "steps", arguments, _STEP_FIELDS)
        console.print_json(document)
    else:
        from barca_cli.printing import print_forecast

        print_forecast(document)

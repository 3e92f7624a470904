"""`get`, `run` and `retry` on a server."""

from __future__ import annotations

import json
from argparse import Namespace

from barca import console
from barca.runs import Request
from barca_cli.outcomes import print_outcome, printout_of
from barca_cli.printing import print_ending
from barca_cli.progress import Progress
from barca_cli.remote.following import RemoteRun
from barca_cli.remote.server import Server, error_of
from barca_views import Document


def run_there(server: Server, request: Request, arguments: Namespace) -> int:
    usual, sent = Request(), request._replace(paths=(), at=None, dry_run=arguments.dry_run)
    body = {name: value for name, value in sent._asdict().items() if value != getattr(usual, name)}
    order = {
        "request": {**body, "files": server.files(request.paths)},
        "printout": printout_of(arguments),
    }
    if request.at is None:
        return _print(_carry_out(server, order, arguments), arguments)
    return _print(server.get("/cli/at", run=request.at, order=json.dumps(order)), arguments)


def retry_there(server: Server, arguments: Namespace) -> int:
    order = {
        "retry": {"run": arguments.run, "dry_run": arguments.dry_run},
        "printout": printout_of(arguments),
    }
    return _print(_carry_out(server, order, arguments), arguments)


def _carry_out(server: Server, order: Document, arguments: Namespace) -> Document:
    answer = RemoteRun(server, Progress(arguments.agent, debugging=False)).carry_out(order)
    error = answer["ending"]["error"] or {}
    if "digest" in error and answer["command"] == "get" and "distrusted" not in order:
        # A stored value could not be loaded. This makes it again, as a local command does.
        lost = {error["digest"]: error["problem"]}
        return _carry_out(server, {**order, "distrusted": lost}, arguments)
    return answer


def _print(answer: Document, arguments: Namespace) -> int:
    ending, outcome, printout = answer["ending"], answer["outcome"], printout_of(arguments)
    error = error_of(ending["error"]) if ending["error"] else None
    if "steps" not in outcome and error:  # It broke off, and a local command would say only why.
        raise error
    if not printout.show:
        print_outcome(outcome, arguments)
    print_ending(ending, printout, error)
    for warning in ending["warnings"]:
        console.note(f"note: {warning}")
    if error:
        raise error
    return 0

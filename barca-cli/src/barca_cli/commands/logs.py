"""`barca logs`."""

import json
import sys
import time
from argparse import ArgumentParser, Namespace
from typing import Any

from barca import console
from barca.kernel import Kernel
from barca.views.history import find_run, log_lines


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("run", nargs="?", help="a run's id (default: the latest)")
    add(
        "-f",
        "--follow",
        action="store_true",
        help="keep printing until the run ends; JSON is then one object a line",
    )
    add("--step", metavar="NODE", help="only this node's lines")
    add("--stream", choices=("stdout", "stderr"), help="only this stream's lines")
    add("--timestamps", action="store_true", help="put the time before each line")


def run(kernel: Kernel, arguments: Namespace) -> int:
    ledger = kernel.reader
    run_id, seen = find_run(ledger, arguments.run)["run_id"], -1
    while True:
        status = find_run(ledger, run_id)["status"]  # Before the lines, so that none is missed.
        blocks = ledger.logs(run_id, seen)
        lines = log_lines(blocks, arguments.step, arguments.stream)
        if arguments.json and not arguments.follow:
            console.print_json(lines)
        else:
            for line in lines:
                print(json.dumps(line) if arguments.json else _text(line, arguments.timestamps))
        if not arguments.follow:
            return 0
        if status not in ("pending", "running"):
            return {"success": 0, "cancelled": 130}.get(status, 1)
        sys.stdout.flush()
        seen = blocks[-1]["seq"] if blocks else seen
        time.sleep(0.1)


def _text(line: dict[str, Any], timestamps: bool) -> str:
    prefix = f"{line['ts']} " * timestamps + f"[{console.safe(line['node_id'])}]"
    return f"{console.paint(prefix, 'dim')} {console.safe(line['line'], lines=True)}"

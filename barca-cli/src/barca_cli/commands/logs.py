"""`barca logs`."""

import json
import sys
import time
from argparse import ArgumentParser, Namespace

from barca import Kernel, console
from barca.errors import Cancelled, NotFound, did_you_mean
from barca.protocols import Ledger
from barca.records import LogBlock, RunFilter, RunStatus
from barca_cli import streams
from barca_views import Document
from barca_views.history import UNFINISHED, drafts, find_run, history, log_lines, names_of_step

EXAMPLES = {
    "": "print the latest run's output",
    "-f --step train": "follow one node's output until the run ends",
}


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "run",
        nargs="?",
        metavar="RUN",
        help="a run's id (default: the latest; with -f, the latest that is running)",
    )
    add(
        "-f",
        "--follow",
        action="store_true",
        help="keep printing until the run ends; JSON is then one object a line",
    )
    add("--step", metavar="NODE", help="only this node's lines")
    add("--stream", choices=("stdout", "stderr"), help="only this stream's lines")
    add("--timestamps", action="store_true", help="put the time before each line")
    console.add_examples(parser, EXAMPLES)


def run(kernel: Kernel, arguments: Namespace) -> int:
    ledger = kernel.reader
    running = RunFilter(status=[RunStatus.RUNNING])
    going = history(ledger, 1, matching=running)["runs"] if arguments.follow else []
    record = find_run(ledger, arguments.run or (going[0]["run_id"] if going else None))
    run_id, seen, out = record.run_id, -1, streams.Redrawing(sys.stdout)
    drawn: list[LogBlock] = []
    if arguments.step and record.status not in UNFINISHED:
        _check_step(ledger, run_id, arguments.step)
    while True:
        status = find_run(ledger, run_id).status  # Before the lines, so that none is missed.
        blocks = ledger.logs(run_id, seen)
        lines = log_lines(blocks, arguments.step, arguments.stream)
        if (unfinished := drafts(ledger, run_id)) != drawn:
            drawn = unfinished
            found = log_lines(unfinished, arguments.step, arguments.stream)
            lines += [{**line, "unfinished": True} for line in found]
        if arguments.json and not arguments.follow:
            console.print_json(lines)
        else:
            for line in lines:
                if arguments.json:
                    print(json.dumps(line))
                else:
                    is_draft = arguments.follow and "unfinished" in line
                    out.write(_text(line, arguments.timestamps), line["node_id"], is_draft)
        if not arguments.follow:
            return 0
        if status not in UNFINISHED:
            out.end()
            return {RunStatus.SUCCESS: 0, RunStatus.CANCELLED: Cancelled.code}.get(status, 1)
        sys.stdout.flush()
        if sys.stdout.fileno() in streams.unread:
            return 0
        seen = blocks[-1].seq if blocks else seen
        time.sleep(0.1)


def _check_step(ledger: Ledger, run_id: str, name: str) -> None:
    """No lines for a name may mean a silent step, or a mistake."""
    steps = ledger.steps_of_run(run_id)
    has_ended = any(name in names_of_step(step.node, step.key) for step in steps)
    if not has_ended and not log_lines(ledger.logs(run_id), name):
        hint = did_you_mean(name, {step.node.rpartition(":")[2] for step in steps})
        raise NotFound(
            f"no step named '{name}' ran in run {run_id}",
            f"{hint}`barca history {run_id}` lists its steps; a cached one has no log.",
        )


def _text(line: Document, timestamps: bool) -> str:
    prefix = f"{line['ts']} " * timestamps + f"[{console.safe(line['node_id'])}]"
    return f"{console.paint(prefix, 'dim')} {console.safe(line['line'], lines=True)}"

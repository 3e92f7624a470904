"""`barca logs`."""

import json
import sys
import time
from argparse import ArgumentParser, Namespace

from barca import Kernel, console
from barca.errors import Cancelled
from barca.records import RunStatus
from barca_cli import streams
from barca_cli.parser import add_server, server_of
from barca_views import Document
from barca_views.history import UNFINISHED
from barca_views.inquiries import logs_of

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
    add_server(parser)
    console.add_examples(parser, EXAMPLES)


def run(kernel: Kernel, arguments: Namespace) -> int:
    server, out = server_of(kernel, arguments), streams.Redrawing(sys.stdout)
    asked = {name: vars(arguments)[name] for name in ("follow", "step", "stream")}
    run_id, cursor = arguments.run or None, None
    drawn: list[Document] = []
    while True:
        if server:
            get = server.get if cursor is None else server.get_patiently
            page = get("/cli/logs", run=run_id, after=cursor, **asked)
        else:
            page = logs_of(kernel.reader, run_id, after=cursor, **asked)
        run_id, cursor, status, lines = page["run_id"], page["cursor"], page["status"], page["logs"]
        if page["drafts"] != drawn:
            drawn = page["drafts"]
            lines += [{**line, "unfinished": True} for line in drawn]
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
        time.sleep(0.25 if server else 0.1)


def _text(line: Document, timestamps: bool) -> str:
    prefix = f"{line['ts']} " * timestamps + f"[{console.safe(line['node_id'])}]"
    return f"{console.paint(prefix, 'dim')} {streams.as_printed(line['line'], sys.stdout)}"

"""`barca history`."""

from argparse import ArgumentParser, Namespace

from barca import Kernel, console
from barca_cli.parser import add_server, server_of
from barca_views import Document
from barca_views.history import run_detail
from barca_views.inquiries import STATUSES, past_runs

EXAMPLES = {
    "--status failed --since 24h": "list the last day's failed runs",
    "6b3904625a8ff234": "show one run's steps and tracebacks",
}


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("run", nargs="?", metavar="RUN", help="a run's id, to see its steps")
    add("--status", type=console.names, metavar="a,b", help=f"only these: {', '.join(STATUSES)}")
    add("--target", metavar="NODE", help="only the runs that named this node alone")
    add(
        "--triggered-by",
        type=console.names,
        metavar="a,b",
        help="only these: manual, api, schedule",
    )
    add(
        "--since",
        metavar="WHEN",
        help="a duration such as 24h, or a date or time (UTC unless it says)",
    )
    console.add_limit(parser)
    console.add_fields(parser)
    add_server(parser)
    console.add_examples(parser, EXAMPLES)


def run(kernel: Kernel, arguments: Namespace) -> int:
    default = 1000 if arguments.run else None if arguments.json else 10
    limit = None if arguments.all else default if arguments.limit is None else arguments.limit
    asked = {name: vars(arguments)[name] for name in ("status", "target", "triggered_by", "since")}
    if server := server_of(kernel, arguments):
        document = server.get("/cli/history", run=arguments.run or None, limit=limit, **asked)
    elif arguments.run:
        document = run_detail(kernel.reader, arguments.run, limit)
    else:
        document = past_runs(kernel, limit, **asked)
    console.shorten(document, "steps" if arguments.run else "runs", arguments)
    if arguments.json:
        console.print_json(document)
        return 0
    runs = [document["run"]] if arguments.run else document["runs"]
    rows = [
        (r["run_id"], r["command"], r["target"], r["state"], r["steps_executed"], r["steps_cached"],
         console.seconds(r["elapsed_seconds"]), r["started_at"])
        for r in runs
    ]  # fmt: skip
    console.print_table(
        ("RUN", "COMMAND", "TARGET", "STATUS", "RAN", "CACHED", "TIME", "STARTED (UTC)"),
        rows,
        status=3,
    )
    for noted in (r for r in runs if r["note"]):
        print(console.safe(f"{noted['run_id']}: {noted['note']}"))
    if steps := [*document.get("steps", ()), *document.get("unfinished_steps", ())]:
        _print_steps(steps)
    console.print_hint(document)
    return 0


def _print_steps(steps: list[Document]) -> None:
    rows = [
        (
            s["node_id"],
            s["partition_key"],
            s["status"],
            console.seconds(s["elapsed_seconds"]),
            s["error"] or s["detail"],
        )
        for s in steps
    ]
    print()
    console.print_table(("STEP", "KEY", "STATUS", "TIME", "WHY"), rows, status=2)
    for step in [step for step in steps if step["error_traceback"]][:5]:
        print(f"\n{console.paint(console.safe(step['node_id']), 'bold')}")
        print(console.traceback(step["error_traceback"]))

"""`barca history`."""

from argparse import ArgumentParser, Namespace

from barca import Kernel, console
from barca.config import duration
from barca.errors import unknown
from barca.records import RunFilter, RunStatus
from barca_views import Document
from barca_views.history import history, run_detail

_STATUSES = list(map(str, RunStatus))

EXAMPLES = {
    "--status failed --since 24h": "list the last day's failed runs",
    "6b3904625a8ff234": "show one run's steps and tracebacks",
}


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("run", nargs="?", metavar="RUN", help="a run's id, to see its steps")
    add("--status", type=console.names, metavar="a,b", help=f"only these: {', '.join(_STATUSES)}")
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
    console.add_examples(parser, EXAMPLES)


def _since(text: str, now: float) -> float:
    from datetime import UTC, datetime

    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return now - duration(text)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _filter(kernel: Kernel, arguments: Namespace) -> RunFilter:
    for status in set(arguments.status or ()) - set(_STATUSES):
        raise unknown("status", status, _STATUSES)
    jobs = None
    if name := arguments.target:
        jobs = [name, *(id for id in kernel.reader.lineages() if id.endswith(f":{name}"))]
    since = _since(arguments.since, kernel.clock()) if arguments.since else None
    triggers = arguments.triggered_by
    return RunFilter(job=jobs, status=arguments.status, triggered_by=triggers, since=since)


def run(kernel: Kernel, arguments: Namespace) -> int:
    default = 1000 if arguments.run else None if arguments.json else 10
    limit = None if arguments.all else default if arguments.limit is None else arguments.limit
    if arguments.run:
        document = run_detail(kernel.reader, arguments.run, limit)
    else:
        document = history(kernel.reader, limit, matching=_filter(kernel, arguments))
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

"""`barca stats`."""

from argparse import ArgumentParser, Namespace

from barca import Kernel, console
from barca_views.history import stats
from barca_views.lineage import find_lineage

EXAMPLES = {
    "total": "show its run times, and its last ten runs",
}


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("node", help="a node's name or id")
    console.add_paths(parser)
    console.add_fields(parser)
    console.add_examples(parser, EXAMPLES)


def run(kernel: Kernel, arguments: Namespace) -> int:
    id, _ = find_lineage(kernel.reader, kernel.graph(arguments.paths), arguments.node)
    found = stats(kernel.reader, id)
    console.shorten(found, "recent_runs", arguments, ("cpu_seconds", "max_rss_bytes"))
    if arguments.json:
        console.print_json(found)
        return 0
    times = [
        f"{name} {console.seconds(found[f'{name}_elapsed_seconds'])}"
        for name in ("median", "p95", "max")
    ]
    print(
        f"{console.safe(id)}: runs {found['total_runs']}, failed {found['failures']}; {', '.join(times)}\n"
    )
    rows = [
        (
            s["created_at"],
            s["partition_key"],
            s["status"],
            console.seconds(s["elapsed_seconds"]),
            s["run_id"],
            s["error"] or s["detail"],
        )
        for s in found["recent_runs"]
    ]
    console.print_table(("STARTED (UTC)", "KEY", "STATUS", "TIME", "RUN", "WHY"), rows, status=2)
    return 0

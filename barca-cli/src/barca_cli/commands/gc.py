"""`barca gc`."""

import re
import shutil
from argparse import ArgumentParser, Namespace

from barca import Kernel, console
from barca.config import duration
from barca.errors import StorageError, UsageError


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--dry-run", action="store_true", help="say what would go, and remove nothing")
    add("--older-than", metavar="AGE", help="only results and runs older than this, such as 7d")
    add("--max-size", metavar="SIZE", help="remove the oldest until the store fits: 20GB, or 10%%")
    add("--inactive", action="store_true", help="also the last results of nodes that are gone")
    add("--orphans", action="store_true", help="also remote artifacts that other ledgers may need")
    examples = {
        "--older-than 7d --dry-run": "see what a week's limit would remove",
        "--max-size 20GB": "remove the oldest until the store fits",
    }
    console.add_examples(parser, examples)
    parser.epilog = (
        "With no limit, it removes every result that is not current, and runs older than 30 days.\n"
        "It keeps pins, a Manual asset's last three results, and each live key's latest success.\n\n"
        f"{parser.epilog}"
    )


def _bytes(text: str | None, root: str) -> int | None:
    if text is None or text == "off":
        return None
    found = re.fullmatch(r"(\d{1,18}(?:\.\d+)?) ?(?:(%)|([kmgt]i?)?b?)", text.lower())
    if not found:
        raise UsageError(f"'{text}' is not a size", "Write it like 500MB, 20GiB or 10%.")
    number, percent, prefix = found.groups()
    unit: float = shutil.disk_usage(root).total / 100 if percent else 1
    if prefix:
        unit = (1024 if "i" in prefix else 1000) ** ("kmgt".index(prefix[0]) + 1)
    return int(float(number) * unit)


def run(kernel: Kernel, arguments: Namespace) -> int:
    from barca_cli.maintenance.gc import collect

    limit = _bytes(arguments.max_size, kernel.config.root)
    report = collect(
        kernel,
        older_than=None if arguments.older_than is None else duration(arguments.older_than),
        max_size=limit,
        inactive=arguments.inactive,
        orphans=arguments.orphans,
        dry_run=arguments.dry_run,
    )
    if arguments.json:
        console.print_json(report)
    else:
        before, after = console.size(report["size_bytes"]), console.size(report["after_bytes"])
        print(
            f"{'Would remove' if arguments.dry_run else 'Removed'} {report['evicted_results']} "
            f"results, {report['evicted_runs']} runs and {report['evicted_files']} files: "
            f"{before} -> {after}."
        )
    if report["restricted"]:
        console.note(report["restricted"])
    if limit is not None and report["after_bytes"] > limit:
        console.note(f"the store stays above {console.size(limit)}: the rest is in use")
    if failed := report["failed"]:
        raise StorageError(
            f"cannot remove {len(failed)} files: {failed[0]['error']}",
            "Make the artifact store writable, and run `barca gc` again.",
        )
    return 0

"""`barca init`."""

import shlex
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from pathlib import Path

from barca import Kernel, console
from barca.config import FILE, Config
from barca.errors import UsageError

EXAMPLES = {"": "make this folder a project", "shop": "start one in the folder `shop`"}
_SETTINGS = """\
# This file marks the project's root. Every setting is optional.

# [discovery]
# exclude = ["scratch/**"]

# [execution]
# pool_size = 4
"""
_PIPELINE = '''\
import csv

from barca import asset, task


@asset
def orders():
    """Barca sees that this reads orders.csv, and runs it again when the file changes."""
    with open("orders.csv", newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


@asset(inputs={"orders": orders})
def revenue(orders):
    """Each region's total."""
    totals = {}
    for order in orders:
        totals[order["region"]] = totals.get(order["region"], 0) + float(order["amount"])
    return totals


@task(inputs={"revenue": revenue})
def report(revenue):
    """A task acts, so it is never cached: `barca run report`."""
    for region, total in sorted(revenue.items()):
        print(f"{region}: {total:.2f}")
'''
_EXAMPLE = {
    "pipeline.py": _PIPELINE,
    "orders.csv": "region,amount\nnorth,120.50\nsouth,80.00\nnorth,42.25\n",
}


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", default=".", help="default: the current one")
    console.add_examples(parser, EXAMPLES)


def run(kernel: Kernel, arguments: Namespace) -> int:
    folder = Path(arguments.folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError):
        raise UsageError(f"{folder} cannot be a folder", "A file is in the way.") from None
    # Half of the example would not run, and beside real code it would be in the way.
    with Kernel(Config(folder), plugins=kernel.plugins) as inside:
        has_code = any(b"barca" in Path(file).read_bytes() for file in inside.source_files([]))
    taken = [name for name in _EXAMPLE if (folder / name).is_symlink() or (folder / name).exists()]
    wanted = {FILE: _SETTINGS, **({} if has_code or taken else _EXAMPLE)}
    created = []
    for name, content in wanted.items():
        with suppress(FileExistsError), open(folder / name, "x", encoding="utf-8") as file:
            file.write(content)
            created.append(name)
    kept = [name for name in (FILE, *taken) if name not in created]
    if arguments.json:
        console.print_json({"root": str(folder.resolve()), "created": created, "kept": kept})
        return 0
    for verb, names in (("created", created), ("kept", kept)):
        for name in names:
            print(verb, console.safe(folder / name))
    enter = f"cd {console.safe(shlex.quote(str(folder)))} && " * (folder != Path())
    print(f"\nNext: {enter}barca {'get revenue' if 'pipeline.py' in created else 'list'}")
    return 0

"""`barca plugins`."""

from argparse import ArgumentParser, Namespace

import barca
from barca import Kernel, console
from barca_views import Document

EXAMPLES = {
    "": "list each plugin and what it provides",
}


def configure(parser: ArgumentParser) -> None:
    console.add_examples(parser, EXAMPLES)


def run(kernel: Kernel, arguments: Namespace) -> int:
    plugins: list[Document] = [
        {
            "name": entry.name,
            "distribution": entry.distribution,
            "version": entry.version or barca.__version__,
            "hooks": entry.hooks,
        }
        for entry in kernel.plugins.table
    ]
    if arguments.json:
        console.print_json({"plugins": plugins})
        return 0

    def provides(hooks: dict[str, list[str]]) -> str:
        parts = [
            h.removeprefix("barca_") + f" ({', '.join(names)})" * bool(names)
            for h, names in hooks.items()
        ]
        return "; ".join(parts)

    rows = [
        (p["name"], f"{p['distribution']} {p['version']}", provides(p["hooks"])) for p in plugins
    ]
    console.print_table(("PLUGIN", "PACKAGE", "PROVIDES"), rows)
    return 0

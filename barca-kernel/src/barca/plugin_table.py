"""Builds the table of installed plugins. That imports them all, so `Plugins.find` caches it."""

from __future__ import annotations

import os
import sys
import time
from glob import escape, glob

from barca import hookspecs
from barca.errors import BarcaError, unknown
from barca.installed import Installed
from barca.plugins import BUILTIN, REGISTRIES, Entry, Plugins, stamp_of

# The cached graph is only as good as the code behind these hooks, imported yet or not.
_SHAPE_THE_GRAPH = {
    "barca_index", "barca_link", "barca_hash_definition", "barca_node_kinds",
    "barca_freshness_policies",
}  # fmt: skip


def scan(installed: Installed, disabled: list[str]) -> list[Entry]:
    """`disabled` has plugins' names, and `plugin:part` for one thing that a plugin registers."""
    points = [(BUILTIN, "barca.builtin.plugin", "barca-kernel", ""), *installed.entry_points()]
    plugins, table, targets = Plugins([]), dict[str, Entry](), set()
    for name, target, distribution, version in points:
        if name in table and table[name]["target"] != target:
            raise BarcaError(
                f"{table[name]['distribution']} and {distribution} both have a plugin '{name}'",
                "Uninstall one of them.",
            )
        if name not in disabled and target not in targets:
            targets.add(target)
            entry = dict(name=name, target=target, distribution=distribution, version=version)
            table[name] = _locate(plugins.describe(entry))
    choices = {point[0] for point in points}
    for item in disabled:
        name, _, part = item.partition(":")
        parts = list(table[name]["hooks"].values()) if name in table else []
        if name not in choices:
            raise unknown("plugin in disable_plugins", name, choices)
        if parts and not any(part in names for names in parts):
            raise unknown(f"part of '{name}' in disable_plugins", part, set().union(*parts))
        for names in parts:
            names[:] = [other for other in names if other != part]
    _refuse_conflicts(table)
    return list(table.values())


def _locate(entry: Entry) -> Entry:
    """Add where a plugin's code is, and the files that its entry was worked out from."""
    module = entry["target"].partition(":")[0]
    code = file = sys.modules[module].__file__ or ""
    if entry["name"] == BUILTIN:
        return {**entry, "code": os.path.dirname(__file__) + os.sep, "stamps": _stamps([file])}
    package = module.partition(".")[0]
    loaded = [m for name, m in list(sys.modules.items()) if name.partition(".")[0] == package]
    files = [path for m in loaded if (path := getattr(m, "__file__", None))]
    # A module stands for itself alone: the package around it may be a project's own.
    if file.endswith("/__init__.py"):
        code = file.removesuffix("__init__.py")
        if _SHAPE_THE_GRAPH.intersection(entry["hooks"]):
            files += glob(escape(code) + "**/*.py", recursive=True)
    return {**entry, "code": code, "stamps": _stamps(files)}


def _stamps(files: list[str]) -> dict[str, str]:
    return {file: stamp_of(file) for file in sorted(files)}


def _refuse_conflicts(table: dict[str, Entry]) -> None:
    owners: dict[tuple[str, str], str] = {}
    for name, entry in table.items():
        for hook, part in [(h, part) for h, parts in entry["hooks"].items() for part in parts]:
            if (owner := owners.setdefault((hook, part), name)) != name:
                raise BarcaError(
                    f"the plugins '{owner}' and '{name}' both have the {REGISTRIES[hook]} '{part}'",
                    f'Turn one off in barca.toml, as in disable_plugins = ["{owner}:{part}"].',
                )


def is_settled(table: list[Entry]) -> bool:
    """False if a plugin has changed under this process, which may still hold its older code."""
    since, now = hookspecs.IMPORTED_AT - 0.02, time.time()  # File times advance in steps.
    files = [file for entry in table for file, stamp in entry["stamps"].items() if stamp]
    return not any(since < os.stat(file).st_ctime <= now for file in files)

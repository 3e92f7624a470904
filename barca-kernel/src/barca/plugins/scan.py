"""Builds the table of installed plugins. That imports them all, so `Plugins.find` caches it."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable
from glob import escape, glob

from barca.errors import BarcaError, unknown
from barca.plugins.entries import IMPORTED_AT, REGISTRIES, PluginEntry, stamp_of
from barca.plugins.installed import Installed

# The cached graph is only as good as the code behind these hooks, imported yet or not.
_SHAPE_THE_GRAPH = {
    "barca_index", "barca_link", "barca_hash_definition", "barca_node_kinds",
    "barca_freshness_policies", "barca_key_spaces", "barca_key_mappings",
}  # fmt: skip


def scan(
    installed: Installed, disabled: list[str], describe: Callable[[PluginEntry], PluginEntry]
) -> list[PluginEntry]:
    """`disabled` has plugins' names, and `plugin:part` for one thing that a plugin registers."""
    points = installed.entry_points()
    table, targets = dict[str, PluginEntry](), set()
    for point in points:
        if (other := table.get(point.name)) and other.target != point.target:
            raise BarcaError(
                f"{other.distribution} and {point.distribution} both have a plugin '{point.name}'",
                "Uninstall one of them.",
            )
        if point.name not in disabled and point.target not in targets:
            targets.add(point.target)
            table[point.name] = _locate(describe(point))
    choices = {point.name for point in points}
    for item in disabled:
        name, _, part = item.partition(":")
        if name not in choices:
            raise unknown("plugin in disable_plugins", name, choices)
        if name in table:
            table[name] = _without(table[name], part)
    ordered = sorted(table.values(), key=lambda entry: not entry.has_defaults)
    _refuse_conflicts({entry.name: entry for entry in ordered})
    return ordered


def _without(entry: PluginEntry, part: str) -> PluginEntry:
    parts = {name for names in entry.hooks.values() for name in names}
    if part not in parts:
        raise unknown(f"part of '{entry.name}' in disable_plugins", part, parts)
    hooks = {hook: [name for name in names if name != part] for hook, names in entry.hooks.items()}
    return entry._replace(hooks=hooks)


def _locate(entry: PluginEntry) -> PluginEntry:
    """Add where a plugin's code is, and the files that its entry was worked out from."""
    module = entry.target.partition(":")[0]
    code = file = sys.modules[module].__file__ or ""
    package = module.partition(".")[0]
    loaded = [m for name, m in list(sys.modules.items()) if name.partition(".")[0] == package]
    files = [path for m in loaded if (path := getattr(m, "__file__", None))]
    # A module stands for itself alone: the package around it may be a project's own.
    if file.endswith("/__init__.py"):
        code = file.removesuffix("__init__.py")
        if entry.has_defaults:  # Every command checks these, so its folders stand for its files.
            files = [file, *glob(escape(code) + "**/[!_]*/", recursive=True)]
        elif _SHAPE_THE_GRAPH.intersection(entry.hooks):
            files += glob(escape(code) + "**/*.py", recursive=True)
    return entry._replace(code=code, stamps=_stamps(files))


def _stamps(files: list[str]) -> dict[str, str]:
    return {file: stamp_of(file) for file in sorted(files)}


def _refuse_conflicts(table: dict[str, PluginEntry]) -> None:
    owners: dict[tuple[str, str], str] = {}
    for name, entry in table.items():
        for hook, part in [(h, part) for h, parts in entry.hooks.items() for part in parts]:
            if (owner := owners.setdefault((hook, part), name)) != name:
                raise BarcaError(
                    f"the plugins '{owner}' and '{name}' both have the {REGISTRIES[hook]} '{part}'",
                    f'Turn one off in barca.toml, as in disable_plugins = ["{owner}:{part}"].',
                )


def is_settled(table: list[PluginEntry]) -> bool:
    """False if a plugin has changed under this process, which may still hold its older code."""
    since, now = IMPORTED_AT - 0.02, time.time()  # File times advance in steps.
    files = [file for entry in table for file, stamp in entry.stamps.items() if stamp]
    return not any(since < os.stat(file).st_ctime <= now for file in files)

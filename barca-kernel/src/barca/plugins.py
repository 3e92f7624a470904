"""Finds plugins by entry point, and imports each only when one of its hooks is needed."""

from __future__ import annotations

import os
import sys
from _thread import RLock
from collections.abc import Iterable
from importlib import import_module
from typing import Any

import pluggy

from barca import hookspecs
from barca.digests import digest
from barca.errors import BarcaError, UsageError, did_you_mean, unknown
from barca.installed import Installed, modified

API_VERSION = 1  # A plugin may state `BARCA_API = 1`; one that states another is refused.
BUILTIN = ("builtin", "barca.builtin.plugin", "barca-kernel", "")
REGISTRIES = {
    "barca_ledgers": "store",
    "barca_artifact_stores": "artifact store",
    "barca_executors": "executor",
    "barca_node_kinds": "node kind",
    "barca_freshness_policies": "freshness policy",
    "barca_serializers": "serializer",
    "barca_commands": "command",
    "barca_library_adapters": "library adapter",
}
Entry = dict[str, Any]  # name, target, distribution, version, file, modified, hooks.


def resolve(target: str) -> Any:
    """The object that `module` or `module:attribute` names."""
    module, _, attribute = target.partition(":")
    found = import_module(module)
    return getattr(found, attribute) if attribute else found


def lazy(target: str) -> Any:
    """A function that imports `module:function` when it is first called."""
    return lambda *arguments: resolve(target)(*arguments)


class Plugins:
    """One kernel's plugins: the installed ones in `table`, then the objects in `extra`."""

    installed: Installed  # Where `find` found them.

    def __init__(self, table: list[Entry], extra: Iterable[Any] = ()) -> None:
        self.table = table
        self.extra = list(extra)
        self._manager = pluggy.PluginManager("barca")
        self._manager.add_hookspecs(hookspecs)
        self._lock = RLock()
        self._callers: dict[str, Any] = {}
        self._named: dict[tuple[str, str], Any] = {}
        self._objects = {f"plugins[{i}]": plugin for i, plugin in enumerate(self.extra)}
        self.entries = table + [self._describe({"name": name}) for name in self._objects]

    @classmethod
    def find(
        cls, installed: Installed, disabled: Iterable[str] = (), extra: Iterable[Any] = ()
    ) -> Plugins:
        disabled = sorted(disabled)
        key = f"plugins {disabled} {__file__} {os.environ.get('PYTHONPATH')}"
        table = installed.load(key)
        if not table or any(modified(entry["file"]) != entry["modified"] for entry in table):
            table = cls([])._scan(installed, disabled)
            installed.save(key, table)
        plugins = cls(table, extra)
        plugins.installed = installed
        return plugins

    def _scan(self, installed: Installed, disabled: list[str]) -> list[Entry]:
        points = [BUILTIN, *installed.entry_points()]
        for name in disabled:
            if name not in (names := {point[0] for point in points}):
                raise unknown("plugin in disable_plugins", name, names)
        table: dict[str, Entry] = {}
        for name, target, distribution, version in points:
            if name in table and table[name]["target"] != target:
                raise BarcaError(
                    f"{table[name]['distribution']} and {distribution} both have a plugin '{name}'",
                    "Uninstall one of them.",
                )
            if name not in table and name not in disabled:
                entry: Entry = dict(
                    name=name, target=target, distribution=distribution, version=version
                )
                table[name] = self._describe(entry)
        owners: dict[tuple[str, str], str] = {}
        for name, entry in table.items():
            entry["file"] = sys.modules[entry["target"].partition(":")[0]].__file__ or ""
            entry["modified"] = modified(entry["file"])
            for hook, item in [(h, item) for h, items in entry["hooks"].items() for item in items]:
                if (owner := owners.setdefault((hook, item), name)) != name:
                    raise BarcaError(
                        f"the plugins '{owner}' and '{name}' both have the "
                        f"{REGISTRIES[hook]} '{item}'",
                        "Uninstall one, or name it in disable_plugins in barca.toml.",
                    )
        return list(table.values())

    def _describe(self, entry: Entry) -> Entry:
        """Add the hooks that a plugin implements, with the names that it registers."""
        plugin = self._load(entry)
        hooks = [caller.name for caller in self._manager.get_hookcallers(plugin) or ()]
        names = {
            hook: list(self._offer(entry, hook)) if hook in REGISTRIES else [] for hook in hooks
        }
        return {**entry, "hooks": names}

    def _load(self, entry: Entry) -> Any:
        name = entry["name"]
        with self._lock:
            if (plugin := self._manager.get_plugin(name)) is None:
                try:
                    plugin = self._objects.get(name) or resolve(entry["target"])
                    if (wanted := getattr(plugin, "BARCA_API", API_VERSION)) != API_VERSION:
                        raise ValueError(f"it needs plugin API {wanted}, and this is {API_VERSION}")
                    self._manager.register(plugin, name)
                    self._manager.check_pending()
                except Exception as error:
                    raise _broken(entry, error) from error
        return plugin

    def _offer(self, entry: Entry, hook: str) -> dict[str, Any]:
        plugin = self._load(entry)
        impls = getattr(self._manager.hook, hook).get_hookimpls()
        try:
            offers = [impl.function() for impl in impls if impl.plugin is plugin]
            return {name: item for offer in offers for name, item in offer.items()}
        except Exception as error:
            raise _broken(entry, error) from error

    def hook(self, name: str) -> Any:
        """The caller for a hook, with every plugin that implements it loaded."""
        if name not in self._callers:
            with self._lock:
                found = [(e["name"], self._load(e)) for e in self.entries if name in e["hooks"]]
                # pluggy calls in reverse order of registration. Plugins were loaded in order of
                # need, so a hook that several share gets a manager with them in the table's order.
                manager = self._manager
                if len(found) > 1:
                    manager = pluggy.PluginManager("barca")
                    manager.add_hookspecs(hookspecs)
                    for plugin_name, plugin in found:
                        manager.register(plugin, plugin_name)
                self._callers[name] = getattr(manager.hook, name)
        return self._callers[name]

    def implemented(self, hook: str) -> bool:
        return any(hook in entry["hooks"] for entry in self.entries)

    def names(self, hook: str) -> list[str]:
        """What is registered through a hook, the plugin with the last word first."""
        offered = (name for e in reversed(self.entries) for name in e["hooks"].get(hook, ()))
        return list(dict.fromkeys(offered))

    def require(self, hook: str, name: str) -> Entry:
        """The plugin that registers this name. One given as an object replaces an installed one."""
        owners = [entry for entry in self.entries if name in entry["hooks"].get(hook, ())]
        if not owners:
            raise _missing(hook, name, self.names(hook))
        return owners[-1]

    def named(self, hook: str, name: str) -> Any:
        if (hook, name) not in self._named:
            self._named[hook, name] = self._offer(self.require(hook, name), hook)[name]
        return self._named[hook, name]

    def digest(self) -> str:
        return digest(*[f"{entry['target']}:{entry['modified']}" for entry in self.table])

    def code_paths(self) -> list[str]:
        """Where Barca and its plugins are. They are not project code, however they are installed."""
        paths = []
        for entry in self.table:
            depth = entry["target"].partition(":")[0].count(".")
            path, name = os.path.split(entry["file"])
            if depth == 0 and name != "__init__.py":
                paths.append(entry["file"])
                continue
            for _ in range(depth - (name != "__init__.py")):
                path = os.path.dirname(path)
            paths.append(path + os.sep)
        return paths


def _broken(entry: Entry, error: Exception) -> BarcaError:
    source = f" of {entry['distribution']}" if "distribution" in entry else ""
    return BarcaError(
        f"the plugin '{entry['name']}'{source} cannot be used: {type(error).__name__}: {error}",
        f'Upgrade or uninstall it, or put disable_plugins = ["{entry["name"]}"] in barca.toml.',
    )


def _missing(hook: str, name: str, names: list[str]) -> UsageError:
    return UsageError(
        f"no {REGISTRIES[hook]} named '{name}' is installed",
        f"{did_you_mean(name, names)}Install the package that provides it (see docs/plugins.md), "
        f"or choose from: {', '.join(sorted(names)) or '(none)'}.",
    )


class LazyCommand:
    """A command whose module, with `configure` and `run`, is imported only when it is used."""

    def __init__(self, module: str, help: str) -> None:
        self.help = help
        self.configure = lazy(f"{module}:configure")
        self.run = lazy(f"{module}:run")

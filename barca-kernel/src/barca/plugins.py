"""Finds plugins by entry point, and imports each only when one of its hooks is needed."""

from __future__ import annotations

import os
from _thread import RLock
from collections.abc import Iterable
from importlib import import_module
from typing import Any

import pluggy

from barca import hookspecs
from barca.digests import digest, stamp
from barca.errors import BarcaError, UsageError, did_you_mean
from barca.installed import Installed

API_VERSION = 1  # A plugin may state `BARCA_API = 1`; one that states another is refused.
BUILTIN = "builtin"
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
# An exception in another hook fails a step, and comes with that step's traceback.
_OUTSIDE_STEPS = ("barca_index", "barca_link", "barca_hash_definition", "barca_event")
# name, and hooks: the names registered through each hook that it implements. An installed plugin
# also has target, distribution, version, code (its file or folder) and stamps (by file).
Entry = dict[str, Any]


def resolve(target: str) -> Any:
    """The object that `module` or `module:attribute` names."""
    module, _, attribute = target.partition(":")
    found = import_module(module)
    return getattr(found, attribute) if attribute else found


def lazy(target: str) -> Any:
    """A function that imports `module:function` when it is first called."""

    def call(*arguments: Any) -> Any:
        try:
            function = resolve(target)
        except (ImportError, AttributeError, SyntaxError) as error:
            raise BarcaError(
                f"the plugin code {target} cannot be loaded: {type(error).__name__}: {error}",
                "Install the libraries that it needs (see docs/plugins.md), or upgrade it.",
            ) from error
        return function(*arguments)

    return call


def stamp_of(file: str) -> str:
    try:
        return stamp(os.stat(file))
    except OSError:
        return ""


class _Objects(list[Any]):
    """Plugins that were given as objects. Pickling keeps those that a worker needs."""

    entries: list[Entry]

    def __reduce__(self) -> tuple[Any, ...]:
        return resolve("barca.plugin_objects:pack")(self, self.entries) if self else (list, ())


class Plugins:
    """One kernel's plugins: the installed ones in `table`, then the objects in `extra`."""

    installed: Installed  # Where `find` found them.

    def __init__(self, table: list[Entry], extra: Iterable[Any] = ()) -> None:
        self.table = table
        self._manager = _new_manager()
        self._lock = RLock()
        self._callers: dict[str, Any] = {}
        self._named: dict[tuple[str, str], Any] = {}
        self._objects: dict[str, Any] = {}
        for plugin in extra:
            name = getattr(plugin, "__name__", type(plugin).__name__)
            if not any(entry["target"] == name for entry in table):  # It is installed as well.
                self._objects[f"{name} (plugins[{len(self._objects)}])"] = plugin
        self.extra = _Objects(self._objects.values())
        self.extra.entries = [self.describe({"name": name}) for name in self._objects]
        self.entries = table + self.extra.entries

    @classmethod
    def find(
        cls, installed: Installed, disabled: Iterable[str] = (), extra: Iterable[Any] = ()
    ) -> Plugins:
        disabled = sorted(disabled)
        # The same entry points can lead to other files, as when two checkouts share an environment.
        key = f"plugin table {disabled} {__file__} {os.environ.get('PYTHONPATH')}"
        table = installed.load(key)
        if not table or any(stamp_of(f) != was for e in table for f, was in e["stamps"].items()):
            from barca.plugin_table import is_settled, scan

            if is_settled(table := scan(installed, disabled)):
                installed.save(key, table)
        plugins = cls(table, extra)
        plugins.installed = installed
        return plugins

    def describe(self, entry: Entry) -> Entry:
        """Add the hooks that a plugin implements, with the names that it registers."""
        plugin = self._load(entry)
        hooks = [caller.name for caller in self._manager.get_hookcallers(plugin) or ()]
        for name in vars(self._manager.hook):
            if name not in hooks and callable(getattr(plugin, name, None)):
                raise _broken(entry, f"cannot be used: its {name} is not marked with @hookimpl")
        names = {
            hook: list(self._offer(entry, hook)) if hook in REGISTRIES else [] for hook in hooks
        }
        return {**entry, "hooks": names}

    def _load(self, entry: Entry) -> Any:
        name = entry["name"]
        with self._lock:
            if (plugin := self._manager.get_plugin(name)) is None:
                try:
                    plugin = resolve(entry["target"]) if "target" in entry else self._objects[name]
                    if (wanted := getattr(plugin, "BARCA_API", API_VERSION)) != API_VERSION:
                        raise ValueError(f"it needs plugin API {wanted}, and this is {API_VERSION}")
                    if isinstance(plugin, type):
                        raise TypeError("it is a class, not a module or an instance")
                    self._manager.register(plugin, name)
                    self._manager.check_pending()
                except (Exception, SystemExit) as error:
                    if self._manager.has_plugin(name):
                        self._manager.unregister(name=name)
                    raise _broken(entry, "cannot be used", error) from error
        return plugin

    def _offer(self, entry: Entry, hook: str) -> dict[str, Any]:
        plugin = self._load(entry)
        impls = getattr(self._manager.hook, hook).get_hookimpls()
        try:
            offers = [impl.function() for impl in impls if impl.plugin is plugin]
            return {name: item for offer in offers for name, item in offer.items()}
        except Exception as error:
            raise _broken(entry, f"failed in {hook}", error) from error

    def hook(self, name: str) -> Any:
        """The caller for a hook, with every plugin that implements it loaded."""
        if name not in self._callers:
            with self._lock:
                found = {e["name"]: self._load(e) for e in self.entries if name in e["hooks"]}
                # pluggy calls in reverse order of registration. Plugins were loaded in order of
                # need, so a hook that several share gets a manager with them in the table's order.
                manager = _new_manager() if len(found) > 1 else self._manager
                for plugin_name, plugin in found.items() if len(found) > 1 else ():
                    manager.register(plugin, plugin_name)
                caller = getattr(manager.hook, name)
                blames = name in _OUTSIDE_STEPS and found.keys() - {BUILTIN}
                self._callers[name] = self._blaming(caller) if blames else caller
        return self._callers[name]

    def _blaming(self, caller: Any) -> Any:
        """The caller, with errors that name the plugin at fault."""

        def call(**arguments: Any) -> Any:
            try:
                return caller(**arguments)
            except BarcaError:
                raise
            except Exception as error:
                from traceback import walk_tb

                impls = caller.get_hookimpls()
                owners = {getattr(i.function, "__code__", None): i.plugin_name for i in impls}
                names = [owners.get(frame.f_code) for frame, _ in walk_tb(error.__traceback__)]
                if (name := next(filter(None, reversed(names)), BUILTIN)) == BUILTIN:
                    raise
                entry = next(entry for entry in self.entries if entry["name"] == name)
                raise _broken(entry, f"failed in {caller.name}", error) from error

        return call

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
        return digest(repr(self.table))

    def code_paths(self) -> list[str]:
        """Where Barca and its plugins are. They are not project code, however they are installed."""
        return [entry["code"] for entry in self.table if entry["code"]]


def _new_manager() -> pluggy.PluginManager:
    manager = pluggy.PluginManager("barca")
    manager.add_hookspecs(hookspecs)
    return manager


def _broken(entry: Entry, problem: str, error: BaseException | None = None) -> BarcaError:
    name, cause = entry["name"], f": {type(error).__name__}: {error}" if error else ""
    if "distribution" not in entry:
        return BarcaError(f"the plugin '{name}' {problem}{cause}", "Correct it, or leave it out.")
    return BarcaError(
        f"the plugin '{name}' of {entry['distribution']} {problem}{cause}",
        f'Upgrade or uninstall it, or put disable_plugins = ["{name}"] in barca.toml.',
    )


def _missing(hook: str, name: str, names: list[str]) -> UsageError:
    return UsageError(
        f"no {REGISTRIES[hook]} named '{name}' is installed",
        f"{did_you_mean(name, names)}Install or enable the plugin that provides it "
        f"(see docs/plugins.md), or choose from: {', '.join(sorted(names)) or '(none)'}.",
    )


class LazyCommand:
    """A command whose module, with `configure` and `run`, is imported only when it is used."""

    def __init__(self, module: str, help: str) -> None:
        self.help = help
        self.configure = lazy(f"{module}:configure")
        self.run = lazy(f"{module}:run")

"""One kernel's plugins, and the calling of their hooks."""

from __future__ import annotations

import os
from _thread import RLock
from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, partial
from importlib import import_module
from types import ModuleType, SimpleNamespace
from typing import TYPE_CHECKING, Any

import pluggy

from barca.digests import digest
from barca.errors import BarcaError, UsageError, did_you_mean
from barca.plugins.entries import COORDINATORS_HOOKS, REGISTRIES, PluginEntry, stamp_of
from barca.plugins.installed import Installed

if TYPE_CHECKING:
    from barca.config import Schema
    from barca.rules import FreshnessPolicy, KeyMapping, KeySpace, NodeKind

hookimpl = pluggy.HookimplMarker("barca")
# Imported by name: the hooks' types import this module, so a plain import would be a cycle.
_SPECS = "barca.hookspecs"
API_VERSION = 2
# A plugin that states `BARCA_API = 1` is refused only if it has one of these, whose types changed.
_CHANGED_IN_API_2 = {"barca_executors", "barca_index", "barca_ledgers", "barca_link"}


def resolve(target: str) -> Any:
    """The object that `module` or `module:attribute` names."""
    module, _, attribute = target.partition(":")
    found = import_module(module)
    return getattr(found, attribute) if attribute else found


def lazy(target: str) -> Callable[..., Any]:
    """A function that imports `module:function` when it is first called."""

    def call(*arguments: object) -> Any:
        try:
            function = resolve(target)
        except (ImportError, AttributeError, SyntaxError) as error:
            raise BarcaError(
                f"the plugin code {target} cannot be loaded: {type(error).__name__}: {error}",
                "Install the libraries that it needs (see docs/plugins.md), or upgrade it.",
            ) from error
        return function(*arguments)

    return call


class _Manager(pluggy.PluginManager):
    """pluggy examines every attribute, and those that all objects have take most of that time."""

    def parse_hookimpl_opts(self, plugin: object, name: str) -> pluggy.HookimplOpts | None:
        return None if name.endswith("__") else super().parse_hookimpl_opts(plugin, name)

    def parse_hookspec_opts(
        self, module_or_class: ModuleType | type, name: str
    ) -> pluggy.HookspecOpts | None:
        return None if name.endswith("__") else super().parse_hookspec_opts(module_or_class, name)


class _Objects(list[object]):
    """Plugins that were given as objects. Pickling keeps those that a worker needs."""

    entries: list[PluginEntry]

    def __reduce__(self) -> tuple[object, ...]:
        if not self:
            return list, ()
        from barca.plugins.objects import pack

        return pack(
            {e.name: p for p, e in zip(self, self.entries, strict=True) if e.is_for_workers}
        )


class Plugins:
    """The installed plugins in `table`, then the objects in `extra`. Later ones are asked first."""

    def __init__(
        self,
        table: Sequence[PluginEntry],
        extra: Iterable[object] = (),
        installed: Installed | None = None,
    ) -> None:
        self.table = table
        self.installed = installed  # Where they were found.
        self._manager = _Manager("barca")
        self._lock = RLock()
        self._callers: dict[str, Callable[..., Any]] = {}
        self._named: dict[tuple[str, str], Any] = {}
        # These two are asked for each node, several times.
        self.kind: Callable[[str], NodeKind] = cache(partial(self.named, "barca_node_kinds"))
        self.policy: Callable[[str], FreshnessPolicy] = cache(
            partial(self.named, "barca_freshness_policies")
        )
        self._objects: dict[str, object] = {}
        for plugin in extra:
            name = getattr(plugin, "__name__", type(plugin).__name__)
            if not any(entry.target == name for entry in table):  # It is installed as well.
                self._objects[f"{name} (plugins[{len(self._objects)}])"] = plugin
        self.extra = _Objects(self._objects.values())
        self.extra.entries = [self.describe(PluginEntry(name)) for name in self._objects]
        self.entries = [*table, *self.extra.entries]

    @classmethod
    def find(
        cls, disabled: Iterable[str] = (), extra: Iterable[object] = (), may_write: bool = True
    ) -> Plugins:
        """Those that are installed beside this Python."""
        installed, disabled = Installed(may_write), sorted(disabled)
        # The same entry points can lead to other files, as when two checkouts share an environment.
        key = f"plugins {disabled} {__file__} {os.environ.get('PYTHONPATH')}"
        table = [PluginEntry(*fields) for fields in installed.load(key) or ()]
        if not table or any(stamp_of(f) != was for e in table for f, was in e.stamps.items()):
            from barca.plugins.scan import is_settled, scan

            if is_settled(table := scan(installed, disabled, cls([]).describe)):
                installed.save(key, list(map(tuple, table)))
        return cls([e if e.is_enabled else e._replace(hooks={}) for e in table], extra, installed)

    def describe(self, entry: PluginEntry) -> PluginEntry:
        """Import a plugin, check it, and add the hooks that it has and the names that it registers."""
        plugin = self._load(entry)
        known = [name for name in vars(resolve(_SPECS)) if name.startswith("barca_")]
        hooks = [caller.name for caller in self._manager.get_hookcallers(plugin) or ()]
        try:
            for name in set(hooks).intersection(known):
                self._declare(self._manager, name)
            self._manager.check_pending()
            _check_api(getattr(plugin, "BARCA_API", API_VERSION), hooks)
        except (ValueError, pluggy.PluginValidationError) as error:
            raise _broken(entry, "cannot be used", error) from error
        for name in known:
            if name not in hooks and callable(getattr(plugin, name, None)):
                raise _broken(entry, f"cannot be used: its {name} is not marked with @hookimpl")
        names = {h: list(self._offer(entry, h)) if h in REGISTRIES else [] for h in hooks}
        return entry._replace(
            hooks=names,
            has_defaults=getattr(plugin, "BARCA_DEFAULTS", False),
            enabled_by=tuple(getattr(plugin, "BARCA_ENABLED_BY", ())),
        )

    @staticmethod
    def _declare(manager: pluggy.PluginManager, hook: str) -> None:
        """One at a time, since most commands use few hooks and each costs some start-up."""
        caller = vars(manager.hook).get(hook)
        if not (caller and caller.has_spec()):
            manager.add_hookspecs(SimpleNamespace(**{hook: resolve(f"{_SPECS}:{hook}")}))  # type: ignore[arg-type]

    def _load(self, entry: PluginEntry) -> object:
        with self._lock:
            if (plugin := self._manager.get_plugin(entry.name)) is None:
                try:
                    plugin = resolve(entry.target) if entry.target else self._objects[entry.name]
                    if isinstance(plugin, type):
                        raise TypeError("it is a class, not a module or an instance")
                    if isinstance(plugin, str):
                        raise TypeError(f"{plugin!r} is a name, not a module or an instance")
                    self._manager.register(plugin, entry.name)
                except (Exception, SystemExit) as error:
                    if self._manager.has_plugin(entry.name):
                        self._manager.unregister(name=entry.name)
                    raise _broken(entry, "cannot be used", error) from error
        return plugin

    def _offer(self, entry: PluginEntry, hook: str) -> Mapping[str, Any]:
        plugin = self._load(entry)
        impls = getattr(self._manager.hook, hook).get_hookimpls()
        try:
            offers: list[Any] = [impl.function() for impl in impls if impl.plugin is plugin]
            # An offer may make each part only when it is asked for.
            return ChainMap(*[offer for offer in reversed(offers) if offer.keys()])
        except Exception as error:
            raise _broken(entry, f"failed in {hook}", error) from error

    def hook(self, name: str) -> Callable[..., Any]:
        """The caller for a hook, with every plugin that implements it loaded."""
        if name not in self._callers:
            with self._lock:
                owners = [entry for entry in self.entries if name in entry.hooks]
                found = {entry.name: self._load(entry) for entry in owners}
                # pluggy calls in reverse order of registration, and plugins load in order of need.
                manager = self._manager
                if [n for n, _ in manager.list_name_plugin() if n in found] != list(found):
                    manager = _Manager("barca")
                    for plugin_name, plugin in found.items():
                        manager.register(plugin, plugin_name)
                self._declare(manager, name)
                caller = getattr(manager.hook, name)
                # An exception in a worker's hook fails a step, and comes with its traceback.
                blames = name in COORDINATORS_HOOKS and not all(e.has_defaults for e in owners)
                self._callers[name] = self._blaming(caller) if blames else caller
        return self._callers[name]

    def _blaming(self, caller: pluggy.HookCaller) -> Callable[..., Any]:
        """The caller, with errors that name the plugin at fault."""

        def call(**arguments: object) -> Any:
            try:
                return caller(**arguments)
            except BarcaError:
                raise
            except Exception as error:
                from traceback import walk_tb

                entries = {entry.name: entry for entry in self.entries}
                owners = {
                    getattr(impl.function, "__code__", None): entries[impl.plugin_name]
                    for impl in caller.get_hookimpls()
                }
                met = [owners.get(frame.f_code) for frame, _ in walk_tb(error.__traceback__)]
                if not (entry := next(filter(None, reversed(met)), None)) or entry.has_defaults:
                    raise
                raise _broken(entry, f"failed in {caller.name}", error) from error

        return call

    def implemented(self, hook: str) -> bool:
        return any(hook in entry.hooks for entry in self.entries)

    def names(self, hook: str) -> list[str]:
        """What is registered through a hook, the plugin with the last word first."""
        offered = (name for e in reversed(self.entries) for name in e.hooks.get(hook, ()))
        return list(dict.fromkeys(offered))

    def has(self, hook: str, name: str) -> bool:
        return (hook, name) in self._named or name in self.names(hook)

    def require(self, hook: str, name: str) -> PluginEntry:
        """The plugin that registers this name. One given as an object replaces an installed one."""
        owners = [entry for entry in self.entries if name in entry.hooks.get(hook, ())]
        if not owners:
            raise _missing(hook, name, self.names(hook))
        return owners[-1]

    def named(self, hook: str, name: str) -> Any:
        if (hook, name) not in self._named:
            self._named[hook, name] = self._offer(self.require(hook, name), hook)[name]
        return self._named[hook, name]

    def key_space(self, name: str) -> KeySpace:
        return self.named("barca_key_spaces", name)  # type: ignore[no-any-return]

    def key_mapping(self, name: str) -> KeyMapping:
        return self.named("barca_key_mappings", name)  # type: ignore[no-any-return]

    def settings_of(self, name: str) -> Schema | None:
        """A plugin's `BARCA_SETTINGS`. None if it states none or is turned off."""
        entry = next((e for e in self.entries if e.name == name and e.is_enabled), None)
        return getattr(self._load(entry), "BARCA_SETTINGS", None) if entry else None

    def digest(self) -> str:
        return digest(repr(self.table))

    def code_paths(self) -> list[str]:
        """Where Barca and its plugins are. They are not project code, however they are installed."""
        folder = __file__.rpartition("/barca/plugins/")[0]
        own = [f"{folder}/{package}/" for package in ("barca", "barca_views")]
        return own + [entry.code for entry in self.table if entry.code]


def _check_api(wanted: object, hooks: Sequence[str]) -> None:
    if wanted not in (1, API_VERSION):
        raise ValueError(f"it needs plugin API {wanted}, and this is {API_VERSION}")
    if wanted == 1 and (changed := _CHANGED_IN_API_2.intersection(hooks)):
        raise ValueError(f"it is for plugin API 1, and {min(changed)} has changed in API 2")


def _broken(entry: PluginEntry, problem: str, error: BaseException | None = None) -> BarcaError:
    name, cause = entry.name, f": {type(error).__name__}: {error}" if error else ""
    if not entry.distribution:
        return BarcaError(f"the plugin '{name}' {problem}{cause}", "Correct it, or leave it out.")
    return BarcaError(
        f"the plugin '{name}' of {entry.distribution} {problem}{cause}",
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

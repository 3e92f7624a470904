"""All the state that a function can get at, as it is before the function runs.

The live objects are followed, and none of their code is run. So a change is found by comparing,
whichever way it was made.
"""

from __future__ import annotations

import gc
import sys
from _thread import LockType
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import _lru_cache_wrapper, partial
from itertools import chain as joined
from operator import is_
from types import BuiltinFunctionType, CellType, FunctionType, MappingProxyType, ModuleType
from typing import Any

from barca_builtin.isolation import libraries, objects
from barca_builtin.isolation.chains import Chain, Start, chains_of
from barca_builtin.isolation.libraries import Effect
from barca_builtin.isolation.memos import Memo

Namespace = dict[str, Any]
Look = Callable[[], Sequence[object]]  # Gives what something holds now.

_MOST_ITEMS = 50_000  # Comparing more after each step would cost more than a new process.
_REACH_ANYTHING = ("__import__", "delattr", "eval", "exec", "globals", "setattr")
_UNSET = object()


class Reach:
    def __init__(self, is_project: Callable[[Mapping[str, Any]], bool]) -> None:
        self.effect = Effect.NONE  # The worst of what it uses of libraries.
        self.is_complete = True  # Otherwise it may get at any state of the project's.
        self.is_plain = True  # It has nothing that could change, and no library that is not plain.
        self.may_steer_imports = False  # It uses the environment, `sys.path` or the like.
        self.opaque: list[type] = []  # Of the objects whose state cannot be compared.
        self.packages: set[str] = set()  # The libraries that it uses.
        self.memos: list[Memo] = []
        self._is_project = is_project
        self._watched: list[tuple[Look, Sequence[object]]] = []
        self._variables: set[tuple[int, str]] = set()
        self._visited: dict[int, object] = {}
        self._pending: list[object] = []
        self._items = 0

    def add(self, value: object) -> Reach:
        self._pending.append(value)
        return self._explore()

    def add_member(self, module: str, name: str) -> Reach:
        self._follow_import(Chain(Start.IMPORT, (module, *name.split("."))), "")
        return self._explore()

    def has_changed(self) -> bool:
        for look, before in self._watched:
            now = look()
            if len(now) != len(before) or not all(map(is_, now, before)):
                return True
        return False

    def covers(self, value: object) -> bool:
        """Whether a change to this object would be noticed."""
        return id(value) in self._visited and type(value) not in self.opaque

    def _explore(self) -> Reach:
        while self._pending:
            if id(value := self._pending.pop()) not in self._visited:
                self._visited[id(value)] = value
                self._visit(value)
        return self

    def _watch(self, look: Look, follows: bool = True) -> None:
        self._watched.append((look, held := look()))
        self._items += len(held)
        if follows:
            self._pending += [item for item in held if type(item) not in objects.ATOMS]

    def _use(self, member: str, is_assigned: bool = False) -> None:
        effect = Effect.CHANGES if is_assigned else libraries.effect_of(member)
        self.effect = max(self.effect, effect)
        self.may_steer_imports |= libraries.steers_imports(member)
        self.packages.add(libraries.package_of(member))
        self.is_plain &= effect is Effect.NONE and libraries.is_plain(member)
        if member.startswith(("importlib", "sys.modules", "barca_builtin.pickling")):
            self._lose_track()

    def _lose_track(self) -> None:
        self.is_complete = self.is_plain = False

    # Objects

    def _visit(self, value: Any) -> None:
        kind = type(value)  # `isinstance` would ask a lazy proxy for its class.
        if kind is FunctionType:
            self._visit_function(value)
        elif issubclass(kind, ModuleType):
            self._visit_module(value)
        elif issubclass(kind, type):
            self._visit_class(value)
        elif kind is _lru_cache_wrapper and type(value.__wrapped__) is FunctionType:
            self.memos.append(Memo(value, value.__wrapped__.__code__, value.cache_info))
            self.is_plain = False
            self._pending.append(value.__wrapped__)
        elif kind is BuiltinFunctionType and not objects.is_bound(value):
            self._use(f"{value.__module__ or 'builtins'}.{value.__name__}")
        elif name := objects.name_in_its_library(value):
            self._use(name)
        elif kind is LockType:
            self._watch(lambda: [value.locked()])
        elif not objects.is_constant(value):
            self._visit_holder(value)

    def _visit_holder(self, value: Any) -> None:
        kind = type(value)
        self.is_plain &= kind in (tuple, frozenset)
        if all(objects.is_transparent(base) or self._is_ours(base) for base in kind.__mro__):
            if objects.size_of(value) + self._items > _MOST_ITEMS:
                return self._lose_track()
            self._watch(partial(_contents, value))
            self._pending += [kind] * self._is_ours(kind)
        elif objects.is_small_table(value):
            self._watch(partial(objects.fingerprint, value))
        else:
            self.opaque.append(kind)
            self._pending += [base for base in kind.__mro__ if self._is_ours(base)]
            self.effect = max(
                self.effect, libraries.effect_of(f"{kind.__module__}.{kind.__name__}")
            )
        return None

    def _is_ours(self, cls: type) -> bool:
        module = sys.modules.get(cls.__module__)
        return module is None or self._is_project(vars(module))

    def _visit_class(self, cls: type) -> None:
        if self._is_ours(cls):
            self._watch(partial(objects.attributes_of_class, cls))
            self._pending += [*cls.__bases__, type(cls)]
        else:
            self._use(f"{cls.__module__}.{cls.__name__}")

    def _visit_module(self, module: ModuleType) -> None:
        if self._is_project(namespace := vars(module)):
            self._watch(lambda: [v for name, v in namespace.items() if not name.startswith("__")])
        else:
            self._use(module.__name__)

    def _visit_function(self, function: FunctionType) -> None:
        namespace, code = function.__globals__, function.__code__
        if not self._is_project(namespace):
            self._use(f"{namespace.get('__name__')}.{code.co_name}")
            if "__wrapped__" in vars(function):  # A library's decorator.
                self._watch(lambda: list(vars(function).values()))
            return
        self._watch(lambda: list(vars(function).values()))
        self._pending += [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        for chain in self._without_its_memo(function, chains_of(code)):
            self.is_plain &= not chain.is_assigned
            if _changes_the_process(chain):
                self.effect, self.is_plain = Effect.CHANGES, False
            if chain.start is Start.GLOBAL:
                self._follow_global(chain, namespace)
            elif chain.start is Start.CLOSURE:
                self._watch(look := partial(_cell_contents, cells[chain.names[0]]), follows=False)
                self._follow(chain, look()[0])
            elif chain.start is Start.IMPORT:
                self._follow_import(chain, namespace.get("__package__") or "")

    def _without_its_memo(self, function: FunctionType, chains: Sequence[Chain]) -> Sequence[Chain]:
        """If other code uses the variable too, it is watched like any other."""
        if function.__code__.co_argcount or not any(map(_assigns_a_global, chains)):
            return chains
        from barca_builtin.isolation.lazy_globals import variable_filled_by

        if not (name := variable_filled_by(function.__code__)):
            return chains
        self.memos.append(Memo.in_variable(function, name))
        self.is_plain = False
        return [chain for chain in chains if (chain.start, chain.names[0]) != (Start.GLOBAL, name)]

    # Names

    def _variable(self, namespace: Namespace, name: str) -> object:
        if (id(namespace), name) not in self._variables:
            self._variables.add((id(namespace), name))
            self._watch(lambda: [namespace.get(name, _UNSET)], follows=False)
        return namespace.get(name, _UNSET)

    def _follow_global(self, chain: Chain, namespace: Namespace) -> None:
        if chain.names[0] in _REACH_ANYTHING and chain.names[0] not in namespace:
            self._lose_track()
        self._follow(chain, self._variable(namespace, chain.names[0]))

    def _follow_import(self, chain: Chain, package: str) -> None:
        """A project module that is not there yet will be noticed when it comes."""
        from importlib.util import resolve_name

        with suppress(ImportError):
            name = resolve_name(chain.names[0], package)
            if name in sys.modules:
                self._follow(chain, sys.modules[name])
            else:
                self._use(".".join([name, *chain.names[1:]]), chain.is_assigned)

    def _watch_library_table(self, owner: object, names: Sequence[str]) -> None:
        """Such as `sqlite3.adapters`, if the names lead to one."""
        for name in names:
            owner = objects.member_of(owner, name)
            if type(owner) in (dict, list, set):
                self.is_plain = False
                return self._watch(partial(_contents, owner), follows=False)
        return None

    def _follow(self, chain: Chain, value: Any) -> None:
        """`value` is what the chain's first name stands for."""
        rest = chain.names[1:]
        while rest and issubclass(type(value), ModuleType):
            if not self._is_project(namespace := vars(value)):
                self._watch_library_table(value, rest)
                return self._use(".".join([value.__name__, *rest]), chain.is_assigned)
            if rest[0] == "__dict__" or (rest[0] not in namespace and "__getattr__" in namespace):
                self._pending.append(namespace.get("__getattr__"))
                break
            value, rest = self._variable(namespace, rest[0]), rest[1:]
        is_library_class = issubclass(type(value), type) and not self._is_ours(value)
        if rest and (is_library_class or (chain.is_assigned and objects.is_constant(value))):
            owner = value if is_library_class else type(value)
            self._watch_library_table(owner, rest)
            self._use(".".join([owner.__module__, owner.__name__, *rest]), chain.is_assigned)
        elif value is not _UNSET and type(value) not in objects.ATOMS:
            self._pending.append(value)
        return None


def _changes_the_process(chain: Chain) -> bool:
    if (
        chain.start is Start.OBJECT
        and chain.is_assigned
        and chain.names[-1] in libraries.LOGGER_SETTINGS
    ):
        return True
    return not libraries.CHANGING_ATTRIBUTES.isdisjoint(chain.names[1:])


def _assigns_a_global(chain: Chain) -> bool:
    return chain.start is Start.GLOBAL and chain.is_assigned and len(chain.names) == 1


def _cell_contents(cell: CellType) -> list[object]:
    try:
        return [cell.cell_contents]
    except ValueError:
        return [_UNSET]


def _contents(value: Any) -> list[object]:
    if type(value) in (dict, MappingProxyType):
        return list(joined.from_iterable(value.items()))
    if type(value) in (list, tuple, set, frozenset):
        return list(value)
    held: Iterable[object] = dict.keys(value) if issubclass(type(value), dict) else ()
    with suppress(AttributeError):  # It makes the dict first, which would otherwise come later.
        held = [*held, object.__getattribute__(value, "__dict__")]
    return [*held, *[item for item in gc.get_referents(value) if item is not type(value)]]

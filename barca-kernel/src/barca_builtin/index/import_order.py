"""Which libraries the project imports before it does anything that could make them load otherwise."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence

from barca_builtin.index.effects import Effects
from barca_builtin.index.modules import Module, Statement
from barca_builtin.index.syntax.forms import CLASS, DEF, OTHER
from barca_builtin.isolation.libraries import Effect, effect_of, steers_imports

# Files often call these between their imports, and no library loads otherwise for it.
_HARMLESS = ("logging.basicConfig", "logging.getLogger", "matplotlib.use")
_WARNING_FILTERS = ("warnings.filterwarnings", "warnings.simplefilter")


class ImportOrder:
    def __init__(self, effects: Effects, modules: Sequence[Module]) -> None:
        self._effects, self._code = effects, effects.code
        # These have a function that changes the environment, `sys.path` or the like.
        self.steering = set(filter(self._has_a_function_that_steers, modules))
        statements = (statement for module in modules for statement in module.statements)
        self.changes = set(filter(self._changes_the_process, statements))

    def imported_first(self, entry: Module) -> tuple[str, ...] | None:
        """The libraries that come before any change. None if no other may come after one."""
        if not (self.changes or self.steering):
            return None
        modules, order = self._effects.timeline(entry)
        first, later, has_changed = list[str](), set[str](), False
        for statement in order:
            has_changed = has_changed or statement in self.changes
            names = self.libraries(statement.module, statement.loads)
            later.update(names) if has_changed else first.extend(names)
        if has_changed or not self.steering.isdisjoint(modules):
            for module in modules:
                later.update(*(self.libraries(module, s.lazy_loads) for s in module.statements))
        return tuple(first) if later.difference(first) else None

    def libraries(self, module: Module, imported: Iterable[str]) -> list[str]:
        """Those of these names that are neither the project's, nor Python's, nor Barca's."""
        return [
            name
            for name in imported
            if not self._code.loaded_by(module, name)
            and name.partition(".")[0] not in sys.stdlib_module_names
            and not name.startswith(("barca", "."))
        ]

    def _has_a_function_that_steers(self, module: Module) -> bool:
        functions = (each for each in module.statements if each.form in (DEF, CLASS))
        chains = {chain for each in functions for chain in each.calls + each.stores}
        targets = (target for chain in chains for target in self._code.resolve(module, chain))
        return any(isinstance(target, str) and steers_imports(target) for target in targets)

    def _changes_the_process(self, statement: Statement) -> bool:
        is_ambient = statement in self._effects.ambient
        if not (is_ambient or statement.calls_now) or statement in self._effects.drivers:
            return False
        resolve = self._code.resolve
        callees = [t for chain in statement.calls_now for t in resolve(statement.module, chain)]
        if callees and not statement.stores and all(_is_harmless(c, statement) for c in callees):
            return False
        return is_ambient or any(
            effect_of(callee) is Effect.CHANGES or steers_imports(callee)
            if isinstance(callee, str)
            else bool(self.steering) and statement.form == OTHER
            for callee in callees
        )


def _is_harmless(callee: Statement | str, statement: Statement) -> bool:
    return callee in _HARMLESS or (callee in _WARNING_FILTERS and "ignore" in statement.source)

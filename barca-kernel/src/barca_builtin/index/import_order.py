"""Which libraries the project imports before it does anything that could make them load otherwise."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Sequence

from barca_builtin.facts import FileFacts
from barca_builtin.index.effects import Effects
from barca_builtin.index.modules import Module, Statement
from barca_builtin.index.syntax.forms import CLASS, DEF, IMPORT, OTHER
from barca_builtin.isolation.libraries import Effect, effect_of, steers_imports

# Files often call these between their imports, and no library loads otherwise for it.
# That may hold for only one first argument.
_HARMLESS_CALLS = {
    "logging.basicConfig": None,
    "logging.getLogger": None,
    "matplotlib.use": "agg",
    "warnings.filterwarnings": "ignore",
    "warnings.simplefilter": "ignore",
}


class ImportOrder:
    def __init__(self, effects: Effects, modules: Sequence[Module]) -> None:
        self._effects, self._code = effects, effects.code
        # These have a function that changes the environment, `sys.path` or the like.
        self.steering = set(filter(self._has_a_function_that_steers, modules))
        statements = (statement for module in modules for statement in module.statements)
        self.changes = set(filter(self._changes_the_process, statements))

    def added_to(self, facts: FileFacts, entry: Module) -> FileFacts:
        """A pipeline file's facts, with those about the order of its imports."""
        if not (self.changes or self.steering):
            return facts
        modules, order = self._effects.timeline(entry)
        first, later, has_changed = list[str](), set[str](), False
        for statement in order:
            has_changed = has_changed or statement in self.changes
            names = self.libraries(statement.module, statement.loads)
            if has_changed:
                later.update(names)
            elif statement.form == IMPORT:  # One in a block may never run.
                first += names
        if has_changed or not self.steering.isdisjoint(modules):
            for module in modules:
                later.update(*(self.libraries(module, s.lazy_loads) for s in module.statements))
        return facts._replace(
            imported_first=tuple(first),
            imports_after_a_change=bool(later.difference(first)),
            changes_before=self._changes_before(order),
        )

    def _changes_before(self, order: Iterable[Statement]) -> tuple[tuple[str, int], ...]:
        """Only of the changes that count for every node, so that no other edit makes one stale."""
        count, before = 0, dict[str, int]()
        for statement in order:
            count += statement in self.changes and statement in self._effects.ambient
            for name in self.libraries(statement.module, statement.loads):
                before.setdefault(name.partition(".")[0], count)
        return tuple(before.items()) if count else ()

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
        functions = [each for each in module.statements if each.form in (DEF, CLASS)]
        chains = {chain for each in functions for chain in each.calls + each.stores}
        if any(self._steers(module, chain) for chain in chains):
            return True
        names = {name for each in functions for name in each.lazy_loads}
        helpers = self._code.closure(m for n in names for m in self._code.loaded_by(module, n))
        return any(self._is_ambient(each) for helper in helpers for each in helper.statements)

    def _steers(self, module: Module, chain: str) -> bool:
        """Perhaps through a variable, as after `variables = os.environ`."""
        targets = self._code.resolve(module, chain)
        for held in [t for t in targets if isinstance(t, Statement) and t.form == OTHER]:
            if not held.calls_now:
                whole = set(held.uses_now).difference(held.peeks)
                targets = [
                    *targets,
                    *(t for c in whole for t in self._code.resolve(held.module, c)),
                ]
        return any(isinstance(target, str) and steers_imports(target) for target in targets)

    def _callees(self, statement: Statement) -> list[Statement | str]:
        return [
            t for call in statement.calls_now for t in self._code.resolve(statement.module, call)
        ]

    def _is_only_harmless(self, statement: Statement) -> bool:
        callees = self._callees(statement)
        are_harmless = all(_is_harmless(callee, statement) for callee in callees)
        return bool(callees) and are_harmless and not statement.stores

    def _is_ambient(self, statement: Statement) -> bool:
        if statement.form == CLASS and statement.mutates_now:
            return True
        return statement in self._effects.ambient and not self._is_only_harmless(statement)

    def _changes_the_process(self, statement: Statement) -> bool:
        if self._is_ambient(statement):
            return True
        if not statement.calls_now or statement in self._effects.drivers:
            return False
        if self._is_only_harmless(statement):
            return False
        return any(self._may_change_it(callee, statement) for callee in self._callees(statement))

    def _may_change_it(self, callee: Statement | str, caller: Statement) -> bool:
        if isinstance(callee, str):
            return effect_of(callee) is Effect.CHANGES or steers_imports(callee)
        return bool(self.steering) and caller.form == OTHER  # It may lead to such a function.


def _is_harmless(callee: Statement | str, statement: Statement) -> bool:
    if not isinstance(callee, str) or callee not in _HARMLESS_CALLS:
        return False
    first_arguments = re.findall(rf"\b{callee.rpartition('.')[2]}\(\s*([^,)]*)", statement.source)
    wanted = _HARMLESS_CALLS[callee]
    return not wanted or {text.strip("'\" ").lower() for text in first_arguments} == {wanted}

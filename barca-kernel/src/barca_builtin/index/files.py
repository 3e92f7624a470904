"""What importing a file does, so that a worker knows which of its processes can take a node."""

from __future__ import annotations

from barca_builtin.facts import FileFacts
from barca_builtin.index.effects import Effects
from barca_builtin.index.import_order import ImportOrder
from barca_builtin.index.modules import Module, Statement
from barca_builtin.index.syntax import vocabulary as words
from barca_builtin.index.syntax.forms import IMPORT
from barca_builtin.isolation.libraries import Effect, effect_of


def facts_of(module: Module, effects: Effects, order: ImportOrder, is_pipeline: bool) -> FileFacts:
    code = effects.code
    files, libraries, late = code.packages_of(module), list[str](), list[str]()
    for statement in module.statements:
        if imported := statement.loads + statement.lazy_loads:
            files += [other for name in statement.loads for other in code.loaded_by(module, name)]
            (libraries if statement.form == IMPORT else late).extend(
                order.libraries(module, imported)
            )
    facts = FileFacts(
        files=tuple(dict.fromkeys(other.file for other in files)),
        libraries=tuple(libraries),
        late_libraries=tuple(dict.fromkeys(late)),
        is_inert=all(_is_inert(statement, effects) for statement in module.statements),
        changes_the_process=not order.changes.isdisjoint(module.statements),
        steers_imports=module in order.steering,
    )
    return order.added_to(facts, module) if is_pipeline else facts


def _is_inert(statement: Statement, effects: Effects) -> bool:
    if statement.form == IMPORT or statement in effects.drivers:
        return True
    if statement.mutates_now or statement.loads or statement in effects.ambient:
        return False
    if not statement.calls_now:
        return True
    return all(_only_makes_a_value(chain, statement, effects) for chain in statement.calls_now)


def _only_makes_a_value(callee: str, statement: Statement, effects: Effects) -> bool:
    if callee.rpartition(".")[2] in words.FROZEN_RESULTS or callee.endswith("?"):
        is_known = True
    else:
        is_known = callee in _BUILT_IN_DECORATORS or callee.endswith(("Error", "Exception"))
    targets = effects.code.resolve(statement.module, callee)
    return (is_known or bool(targets)) and all(
        isinstance(target, str) and effect_of(target) is Effect.NONE for target in targets
    )


_BUILT_IN_DECORATORS = ("classmethod", "property", "staticmethod")

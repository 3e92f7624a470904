"""What importing a file does, so that a worker knows which of its processes can take a node."""

from __future__ import annotations

import sys

from barca_builtin.facts import FileFacts
from barca_builtin.index.effects import Effects
from barca_builtin.index.modules import Module, Statement
from barca_builtin.index.syntax import vocabulary as words
from barca_builtin.index.syntax.forms import IMPORT
from barca_builtin.isolation.libraries import Effect, effect_of, source_tunes, steers_imports


def facts_of(module: Module, effects: Effects) -> FileFacts:
    code = effects.code
    files, libraries, late = code.packages_of(module), list[str](), list[str]()
    for statement in module.statements:
        for name in statement.loads + statement.lazy_loads:
            if loaded := code.loaded_by(module, name):
                files += loaded if name in statement.loads else ()
            elif name.partition(".")[0] not in sys.stdlib_module_names:
                if not name.startswith(("barca", ".")):
                    (libraries if statement.form == IMPORT else late).append(name)
    return FileFacts(
        tuple(dict.fromkeys(other.file for other in files)),
        tuple(libraries),
        tuple(dict.fromkeys(late)),
        all(_is_inert(statement, effects) for statement in module.statements),
        source_tunes(module.text) or _steers_imports(module, effects),
    )


def _steers_imports(module: Module, effects: Effects) -> bool:
    chains = {chain for each in module.statements for chain in each.calls + each.stores}
    targets = (target for chain in chains for target in effects.code.resolve(module, chain))
    return any(isinstance(target, str) and steers_imports(target) for target in targets)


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

"""A file that both defines nodes and calls `barca.get`: what a worker must not run of it."""

from __future__ import annotations

from barca_builtin.index.modules import Statement
from barca_builtin.index.syntax.forms import OTHER


def roots_of(chains: tuple[str, ...]) -> set[str]:
    return {chain.partition(".")[0] for chain in chains}


def is_only_for_the_script(statement: Statement) -> bool:
    """Of a statement below the first call: whether it acts, rather than defines something."""
    if statement.form != OTHER or statement.value or statement.declares:
        return False
    functions = [other for other in statement.module.statements if other.form != OTHER]
    return all(roots_of(other.uses).isdisjoint(statement.binds) for other in functions)

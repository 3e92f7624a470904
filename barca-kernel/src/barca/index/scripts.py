"""A file that both defines nodes and calls `barca.get`: what a worker must not run of it, and when
a worker could not see what the script has made of its variables."""

from __future__ import annotations

from typing import TYPE_CHECKING

from barca.index.modules import Module
from barca.index.statement import OTHER, Statement

if TYPE_CHECKING:
    from barca.index.project import Project
    from barca.model import NodeSpec

_ARGUMENTS = ("argparse", "sys.argv")


def _roots(chains: tuple[str, ...]) -> set[str]:
    return {chain.partition(".")[0] for chain in chains}


def is_only_for_the_script(statement: Statement) -> bool:
    """Of a statement below the first call: whether it acts, rather than defines something."""
    if statement.form != OTHER or statement.value or statement.declares:
        return False
    functions = [other for other in statement.module.statements if other.form != OTHER]
    return all(_roots(other.uses).isdisjoint(statement.binds) for other in functions)


def has_own_state(project: Project, module: Module, nodes: list[NodeSpec]) -> bool:
    """Whether the script may change what its nodes use, between or just before its calls."""
    drivers = [s.first_line for s in module.statements if s in project.effects.drivers]
    start = min(drivers, default=float("inf"))
    late = [s for s in module.statements if s.drives or (s.form == OTHER and s.first_line >= start)]
    if any(statement.ambient for statement in late if statement.form == OTHER):
        return True
    changed: set[str] = set()
    for statement in module.guards + late:
        changed |= _roots(statement.stores) | _roots(
            tuple(c for c in statement.calls if c[-1] != "?")
        )
        rebound = (name for name in statement.binds if module.binders.get(name) != [statement])
        changed.update(rebound if statement.form == OTHER else statement.binds[1:])
    for node in nodes if module.guards or late else ():
        reached, own = project.slice(node), project.statement(node)
        names = {
            b for s in reached.statements if s.module is module and s.form == OTHER for b in s.binds
        }
        unbound = _roots(own.uses if own else ()) - module.binders.keys()
        set_late = {name for statement in module.guards for name in statement.binds}
        if reached.uses_drivers or names & changed or unbound & set_late:
            return True
        if any(name.startswith(_ARGUMENTS) for name in reached.libraries):
            return True
    return False

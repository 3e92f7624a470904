"""When a worker could not see what a script has made of its variables."""

from __future__ import annotations

from barca_builtin.index.effects import Effects
from barca_builtin.index.modules import Module, Statement
from barca_builtin.index.scripts import roots_of
from barca_builtin.index.slices import Slice
from barca_builtin.index.syntax.forms import OTHER

_ARGUMENTS = ("argparse", "sys.argv")


def has_own_state(
    effects: Effects, module: Module, nodes: list[tuple[Slice, Statement | None]]
) -> bool:
    """Whether the script may change what its nodes use, between or just before its calls."""
    drivers = [s.first_line for s in module.statements if s in effects.drivers]
    start = min(drivers, default=float("inf"))
    late = [s for s in module.statements if s.drives or (s.form == OTHER and s.first_line >= start)]
    if any(statement.ambient for statement in late if statement.form == OTHER):
        return True
    changed: set[str] = set()
    for statement in module.guards + late:
        changed |= roots_of(statement.stores) | roots_of(
            tuple(c for c in statement.calls if c[-1] != "?")
        )
        rebound = (name for name in statement.binds if module.binders.get(name) != [statement])
        changed.update(rebound if statement.form == OTHER else statement.binds[1:])
    for reached, own in nodes if module.guards or late else ():
        names = {
            b for s in reached.statements if s.module is module and s.form == OTHER for b in s.binds
        }
        unbound = roots_of(own.uses if own else ()) - module.binders.keys()
        set_late = {name for statement in module.guards for name in statement.binds}
        if reached.uses_drivers or names & changed or unbound & set_late:
            return True
        if any(name.startswith(_ARGUMENTS) for name in reached.libraries):
            return True
    return False

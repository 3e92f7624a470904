"""What each top-level statement may do to other names when its module is imported."""

from __future__ import annotations

from collections.abc import Iterable

from barca_builtin.index.codebase import Codebase, Target
from barca_builtin.index.modules import Module, Statement
from barca_builtin.index.scripts import is_only_for_the_script
from barca_builtin.index.syntax import vocabulary as words
from barca_builtin.index.syntax.expressions import is_flat
from barca_builtin.index.syntax.forms import CLASS, DEF, IMPORT, OTHER


class _Execution:
    def __init__(self, direct: list[Target]) -> None:
        self.reached = dict.fromkeys(direct)
        self.lent: set[Target] = set()  # Handed on or changed, rather than only looked into.
        self.stores: list[Target] = []
        self.changes = False  # It may change what it reaches.
        self.ambient = False
        self.drives = any(target in words.DRIVERS for target in direct)


def _imports_unseen(reached: Iterable[Target]) -> bool:
    """Whether these statements call, or these libraries' names are, `import_module` or its kin."""
    chains = (c for t in reached for c in (t.calls if isinstance(t, Statement) else [t]))
    return any(chain.rpartition(".")[2] in words.IMPORTERS for chain in chains)


def _reorders_the_path(reached: Iterable[Target]) -> bool:
    """Whether these names include a way to put a folder ahead of the project's in `sys.path`."""
    names = (name for name in reached if isinstance(name, str))
    return any(name.startswith("sys.path") and name != "sys.path.append" for name in names)


class Effects:
    def __init__(self, code: Codebase, modules: Iterable[Module]) -> None:
        self.code = code
        self.changers: dict[Statement, list[Statement]] = {}  # By the statement that binds a name.
        self.ambient: set[Statement] = set()  # These count for every node whose module runs them.
        self.seeds: list[tuple[Statement, str]] = []  # With the function, such as `random.seed`.
        self.drivers: set[Statement] = (
            set()
        )  # A script's `barca.get(...)`, and what follows from it.
        self.importers: set[Statement] = set()  # These run code that they choose only then.
        self.may_shadow_modules = False  # An import may then find another file of the same name.
        self.declaring: set[Module] = set()  # These make nodes through another module's code.
        self.groups: list[Statement] = []  # These do nothing to the nodes that they name.
        self._notable: dict[Module, list[Statement]] = {}
        self._timelines: dict[Module, tuple[dict[Module, None], list[Statement]]] = {}
        for module in modules:
            driving = len(self.drivers)
            for statement in module.statements:
                if len(self.drivers) > driving and is_only_for_the_script(statement):
                    self.drivers.add(statement)
                elif statement.value and code.is_group(statement):
                    self.groups.append(statement)
                elif statement.form != IMPORT and (
                    statement.uses_now or statement.mutates_now or not statement.binds
                ):
                    self._examine(statement)

    def _targets(self, statement: Statement, chains: Iterable[str]) -> list[Target]:
        return [t for chain in chains for t in self.code.resolve(statement.module, chain)]

    def _opaque(self, statement: Statement, calls: Iterable[str]) -> bool:
        """Whether a call leads anywhere but to the project's plain functions and classes."""
        for chain in calls:
            targets = self.code.resolve(statement.module, chain)
            followed = bool(targets) and all(
                isinstance(t, Statement) and t.form in (DEF, CLASS) and not t.wrapped
                for t in targets
            )
            is_pure = chain.endswith("?") or chain.rpartition(".")[2] in words.FROZEN_RESULTS
            if not followed and not is_pure:
                return True
        return False

    def _examine(self, statement: Statement) -> None:
        direct = self._targets(statement, statement.uses_now)
        if not self.drivers.isdisjoint(direct):
            self.drivers.add(statement)
            return
        run = self._follow(statement, direct)
        if run.drives and not statement.declares and statement.form == OTHER:
            self.drivers.add(statement)
            return
        if declares := self._declares(statement):
            self.declaring.add(statement.module)
        if run.changes and _imports_unseen([statement, *run.reached]):
            self.importers.add(statement)
        if run.changes and _reorders_the_path([*run.reached, *run.stores]):
            self.may_shadow_modules = True
        if run.changes:
            mutable = [
                t for t in run.reached if isinstance(t, Statement) and self._may_change(t, run)
            ]
            for target in dict.fromkeys(mutable + run.stores):
                if isinstance(target, Statement) and target is not statement:
                    self.changers.setdefault(target, []).append(statement)
        libraries = [t for t in self._targets(statement, statement.calls_now) if isinstance(t, str)]
        names = [name.rpartition(".")[2] for name in libraries]
        outside = any(isinstance(target, str) for target in run.stores)
        registers = statement.form != OTHER and any(
            words.is_ambient(n) or n in words.AMBIENT_BASES for n in names
        )
        if run.ambient or outside or registers:
            self.seeds += [
                (statement, t) for t in run.reached if isinstance(t, str) and t.endswith(".seed")
            ]
            self.ambient.add(statement)
        elif (not statement.binds and not declares) or self._acts_outside(statement):
            self.ambient.add(statement)

    def _follow(self, statement: Statement, direct: list[Target]) -> _Execution:
        """All that running a statement may do, through the functions that it calls."""
        run = _Execution(direct)
        run.changes = statement.mutates_now or self._opaque(statement, statement.calls_now)
        run.lent.update(self._lent(statement))
        if statement.form == OTHER:
            run.ambient = statement.ambient or statement.wild
            run.stores += self._targets(statement, statement.stores)
        callees = self._targets(statement, statement.calls_now)
        calls_any = run.changes or any(isinstance(callee, Statement) for callee in callees)
        pending = [target for target in direct if isinstance(target, Statement) and calls_any]
        for other in pending:
            uses, calls, mutates = other.uses, other.calls, other.mutates
            if other.setup and statement.form != OTHER:  # Decorating does not run the wrapper.
                uses, calls, mutates = other.setup
            targets = self._targets(other, uses)
            run.lent.update(self._lent(other))
            if other.form != OTHER:
                run.changes |= mutates or self._opaque(other, calls)
                run.ambient |= other.ambient or other.wild
                run.stores += self._targets(other, other.stores)
                if not other.decorators:  # In a factory, the call may be a node's own.
                    run.drives |= (
                        other.drives if other.declares else not words.DRIVERS.isdisjoint(targets)
                    )
            fresh = [target for target in targets if target not in run.reached]
            run.reached.update(dict.fromkeys(fresh))
            pending += [target for target in fresh if isinstance(target, Statement)]
        return run

    def _lent(self, statement: Statement) -> list[Target]:
        return self._targets(statement, set(statement.uses).difference(statement.peeks))

    def _may_change(self, target: Statement, run: _Execution) -> bool:
        if is_flat(target.value):
            return target in run.lent
        # A project function may have the name of one whose result cannot change.
        callees = self._targets(target, target.calls_now) if target.form == OTHER else ()
        return target.creates or any(isinstance(t, Statement) and t.form == DEF for t in callees)

    def _acts_outside(self, statement: Statement) -> bool:
        """Whether a loop or a block holds a bare call to something other than a project object."""
        return any(
            not all(isinstance(t, Statement) for t in self.code.resolve(statement.module, chain))
            or chain in ("", "setattr")
            for chain in statement.bare
        )

    def _declares(self, statement: Statement) -> bool:
        """Whether it calls a node decorator, perhaps through functions or an alias."""
        pending = self._targets(statement, statement.calls_now)
        seen = set(pending)
        for target in pending:
            if isinstance(target, str):
                if target in self.code.decorators:
                    return True
            elif target.declares:
                return True
            elif not target.decorators and (target.form != OTHER or target.value):
                chains = target.uses if target.form != OTHER or not target.calls else ()
                fresh = [other for other in self._targets(target, chains) if other not in seen]
                seen.update(fresh)
                pending += fresh
        return False

    def timeline(self, entry: Module) -> tuple[dict[Module, None], list[Statement]]:
        """The modules that importing `entry` runs, and their order-sensitive statements in order."""
        if entry not in self._timelines:
            modules: dict[Module, None] = {}
            order: list[Statement] = []
            stack: list[Module | Statement] = [entry, *reversed(self.code.packages_of(entry))]
            while stack:
                item = stack.pop()
                if isinstance(item, Statement):
                    order.append(item)
                elif item not in modules:
                    modules[item] = None
                    for statement in reversed(self._sensitive(item)):
                        stack.append(statement)
                        for name in reversed(statement.loads):
                            stack += reversed(self.code.loaded_by(item, name))
            self._timelines[entry] = modules, order
        return self._timelines[entry]

    def _sensitive(self, module: Module) -> list[Statement]:
        if module not in self._notable:
            self._notable[module] = [
                statement
                for statement in module.statements
                if (statement.loads or statement.uses_now or statement in self.ambient)
                or any(len(module.binders[name]) > 1 for name in statement.binds)
                if statement not in self.drivers
            ]
        return self._notable[module]

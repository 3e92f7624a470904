"""The project code that a function can reach, and its digest. Where unsure, this takes more."""

from __future__ import annotations

import sys
from collections.abc import Iterable

from barca.digests import digest
from barca_builtin.facts import Site
from barca_builtin.index.codebase import Codebase, Target
from barca_builtin.index.effects import Effects
from barca_builtin.index.modules import Module, Statement
from barca_builtin.index.syntax.forms import OTHER

Roots = tuple[tuple[Module, str], ...]
EVERYTHING = "*"  # As a root's name: the whole module.
_OWN = sys.stdlib_module_names | {"barca"}


class Slice:
    """Statements are numbered in the order that they are reached. The digest covers each one's
    text and the numbers that its names stand for, so it does not depend on where anything is."""

    def __init__(self, effects: Effects, entries: list[Module], roots: Roots) -> None:
        self.effects = effects
        self.code: Codebase = effects.code
        self.modules, timeline = effects.timeline(entries[0])
        for entry in entries[1:]:
            modules, order = effects.timeline(entry)
            self.modules, timeline = self.modules | modules, list(dict.fromkeys(timeline + order))
        self.statements: list[Statement] = []
        self._numbers: dict[Statement, str] = {}
        self.libraries: set[str] = set()
        self._ordered = False
        self.uses_drivers = False  # It needs what a script got from `barca.get`.
        self.lazy: list[Module] = []  # Modules that functions import, beyond those of `entries`.

        out = [self._edges(module, chain) for module, chain in roots]
        ambient = filter(effects.ambient.__contains__, timeline) if effects.ambient else ()
        out.append(self._number(ambient, ordered=True))
        for statement in self.statements:  # It grows as names are followed.
            out.append(statement.digest)
            out += [self._edges(statement.module, chain, statement) for chain in statement.uses]
            if statement.wild:
                out.append(self._edges(statement.module, EVERYTHING))
            out.append(self._changers(statement))
            for name in statement.lazy_loads:
                self._load(self.code.loaded_by(statement.module, name))
        if self._ordered:
            out += [self._numbers[s] for s in timeline if s in self._numbers]
        self.digest = digest(*out)
        self.reflects = {name for statement in self.statements for name in statement.reflects}
        self.packages = tuple(sorted({name.partition(".")[0] for name in self.libraries} - _OWN))
        seeding = (name for s, name in effects.seeds if s.module in self.modules)
        self.seeds = tuple(sorted({name.removesuffix(".seed") for name in seeding}))
        self.sites = tuple(filter(None, map(site_of, self.statements)))

    def _load(self, modules: Iterable[Module]) -> None:
        self.lazy += [module for module in modules if module not in self.modules]

    def _edges(self, module: Module, chain: str, user: Statement | None = None) -> str:
        if chain == EVERYTHING:
            return self._number(list(self.code.whole(module, set())))
        targets = self.code.resolve(module, chain)
        if len(targets) > 1 and user and user.form == OTHER and not user.defers:
            targets = _in_force(targets, user, chain.partition(".")[0])
        for target in targets:
            if isinstance(target, Statement) and target.module not in self.modules:
                self.lazy.append(target.module)
        return self._number(targets, ordered=len(targets) > 1)

    def _changers(self, statement: Statement) -> str:
        if not (changers := self.effects.changers.get(statement)):
            return ""
        inside = [s for s in changers if s.module in self.modules]
        return self._number(sorted(inside, key=lambda s: s.module.file), ordered=True)

    def _number(self, targets: Iterable[Target], ordered: bool = False) -> str:
        names = []
        for target in targets:
            if isinstance(target, str):
                self.libraries.add(target)
                names.append(target)
            elif target in self.effects.drivers:
                self.uses_drivers = True
            else:
                if target not in self._numbers:
                    self._numbers[target] = str(len(self.statements))
                    self.statements.append(target)
                names.append(self._numbers[target])
                self._ordered |= ordered
        return ",".join(names)

    def reflection(self, own: Statement | None, module: Module, name: str) -> str:
        """The names, files and docstrings that the code asks about, which otherwise do not count."""
        asked = self.reflects.union(own.reflects) if own else self.reflects
        if not asked:
            return ""
        statements = [own, *self.statements] if own else self.statements
        out = [s.module.file for s in statements if {"__file__", "__name__"} & set(s.reflects)]
        if "__name__" in asked:
            out += [name, module.file, *(b for s in statements for b in s.binds)]
        if "__doc__" in asked:
            out += [statement.doc for statement in statements]
        return digest(*out)

    def parts(self) -> dict[str, list[Statement]]:
        """The statements by label, for saying which of them changed."""
        parts: dict[str, list[Statement]] = {}
        for statement in self.statements:
            parts.setdefault(statement.label, []).append(statement)
        return parts


def site_of(statement: Statement) -> Site | None:
    """The statement's place, if it may read something as its module is imported."""
    if not (statement.uses_now or statement.mutates_now or statement.loads):
        return None
    return Site(statement.module.file, statement.offset + statement.start, statement.last_line)


def _in_force(targets: list[Target], user: Statement, name: str) -> list[Target]:
    """Of several statements that bind a name, those whose value a top-level statement can see."""
    plain = [s for s in user.module.binders.get(name, ()) if s.form == OTHER and not s.defers]
    before = [s for s in plain if s.first_line < user.first_line and s.value]
    since = before[-1].first_line if before else 0
    unseen = [s for s in plain if not since <= s.first_line <= user.first_line]
    return [target for target in targets if target not in unseen]


class Slices:
    """Makes each distinct slice once."""

    def __init__(self, effects: Effects) -> None:
        self.effects = effects
        self._made: dict[tuple[Module, Roots, tuple[str, ...]], Slice] = {}

    def of_function(self, statement: Statement) -> Slice:
        module = statement.module
        roots = [(module, chain) for chain in statement.uses]
        if statement.wild:
            roots.append((module, EVERYTHING))
        if statement in self.effects.changers:
            roots.append((module, statement.binds[0]))
        return self.of(module, tuple(roots), statement.lazy_loads)

    def of(self, module: Module, roots: Roots, loads: tuple[str, ...] = ()) -> Slice:
        if (found := self._made.get((module, roots, loads))) is None:
            code = self.effects.code
            entries = [module, *(other for name in loads for other in code.loaded_by(module, name))]
            while (found := Slice(self.effects, entries, roots)).lazy:
                entries += found.lazy
            self._made[module, roots, loads] = found
        return found

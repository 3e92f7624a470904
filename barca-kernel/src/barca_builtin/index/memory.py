"""What the last indexing found out about each node, so that an edit costs only the nodes it reaches.

A finding rests on the statements that were consulted for it, and on the project's *outline*: all
that decides which statement a name stands for, and what each does to others at import. It is
recalled only if the outline and those statements are as they were.
"""

from __future__ import annotations

import marshal
from collections.abc import Iterable
from enum import IntEnum
from typing import Any

from barca.digests import digest_bytes
from barca_builtin.index.effects import Effects
from barca_builtin.index.modules import Statement
from barca_builtin.index.slices import site_of
from barca_builtin.index.syntax.forms import OTHER
from barca_builtin.loading.project import Misremembered

# By the number of a node's statement: those of the others that were consulted, and plain data.
_Findings = dict[int, tuple[tuple[int, ...], Any]]
_WITHOUT_SHARING = 2  # This version of `marshal` writes equal values as equal bytes.


class Topic(IntEnum):
    SPEC = 0  # What its decorators declare.
    CODE = 1  # The digests of what its function reaches.


class Memory:
    def __init__(self, effects: Effects) -> None:
        self._code = code = effects.code
        first = min((m.file for m in code.entries), default="") if code.project.is_narrowed else ""
        self._name = f"findings {first}"
        statements = [each for module in code.modules.values() for each in module.statements]
        self._numbers = {statement: number for number, statement in enumerate(statements)}
        self._versions = list(map(_version, statements))
        self._outline, self._extent = self._outline_of(effects), code.extent
        self._findings = self._still_valid()
        self._has_recalled, self._has_news = any(self._findings), False

    def recall(self, topic: Topic, statement: Statement) -> Any:
        """What `note` was given for this statement, or None."""
        found = self._findings[topic].get(self._numbers.get(statement, -1))
        return found and found[1]

    def note(
        self, topic: Topic, statement: Statement, consulted: Iterable[Statement], finding: object
    ) -> None:
        if self._code.extent == self._extent:
            numbers, self._has_news = self._numbers, True
            others = tuple(map(numbers.__getitem__, consulted))
            self._findings[topic][numbers[statement]] = others, finding

    def keep(self) -> None:
        """Leave the findings for the next indexing."""
        code, project = self._code, self._code.project
        # A name has led to a module that nothing imports. What later names stand for can then
        # depend on which nodes were looked at before, so all of them have to be.
        if code.extent != self._extent:
            if self._has_recalled:
                raise Misremembered
            project.remember(self._name, None)
        elif self._has_news and not project.plugins.extra:
            kept = self._outline, code.probed, self._versions, self._findings
            project.remember(self._name, kept)

    def _still_valid(self) -> list[_Findings]:
        code, project = self._code, self._code.project
        if not project.plugins.extra and (kept := project.recall(self._name)):
            outline, probed, versions, findings = kept
            if outline == self._outline and all(code.exists(p) == probed[p] for p in probed):
                edited = {n for n, version in enumerate(versions) if version != self._versions[n]}
                return [_untouched(each, edited) for each in findings]
        return [{} for _ in Topic]

    def _outline_of(self, effects: Effects) -> str:
        code, project, numbers = self._code, self._code.project, self._numbers
        installed = project.plugins.installed
        outline = (
            [project.root, *project.outer_path, installed and installed.state],
            list(project.libraries),
            [module.path for module in code.entries],
            [(module.path, len(module.statements)) for module in code.modules.values()],
            list(map(_shape, numbers)),
            sorted(
                (numbers[changed], [numbers[changer] for changer in changers])
                for changed, changers in effects.changers.items()
            ),
            sorted((numbers[statement], name) for statement, name in effects.seeds),
            sorted(numbers[statement] for statement in effects.ambient),
            sorted(numbers[statement] for statement in effects.drivers),
            sorted(numbers[statement] for statement in effects.importers),
            effects.may_shadow_modules,
        )
        return digest_bytes(marshal.dumps(outline, _WITHOUT_SHARING))


def _untouched(findings: _Findings, edited: set[int]) -> _Findings:
    return {
        number: finding
        for number, finding in findings.items()
        if number not in edited and edited.isdisjoint(finding[0])
    }


def _version(statement: Statement) -> str:
    """Its text, and its place too if that is passed on to workers."""
    return f"{statement.chunk} {statement.offset}" if site_of(statement) else statement.chunk


def _shape(s: Statement) -> tuple[object, ...]:
    """All that is asked of a statement on the way to some other one."""
    variable = s.form == OTHER and (s.defers, bool(s.value))
    return s.form, s.binds, s.imports, s.loads, s.lazy_loads, s.declares, not s.decorators, variable

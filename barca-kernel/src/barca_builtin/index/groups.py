"""Reads `NAME = group(...)` from the source. Groups go in `Origin.facts`, and in no hash."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from barca.errors import UsageError, unknown
from barca.model import NodeSpec
from barca_builtin.index.codebase import Codebase
from barca_builtin.index.modules import Statement
from barca_views.groups import FACT, Group

if TYPE_CHECKING:
    from barca.protocols import Project

_OPTIONS = ("members", "output", "description")
_FORM = 'Write NAME = group("Title", members=[a, b], output=b), with nothing computed.'


def note_groups(
    project: Project, code: Codebase, statements: Sequence[Statement], nodes: Sequence[NodeSpec]
) -> None:
    reader = _Reader(code, nodes)
    for statement in statements:
        try:
            reader.read(statement)
        except UsageError as error:
            problem = UsageError(
                f"the group {statement.binds[0]}: {error.error}", error.remediation
            )
            project.report(problem.at(statement.module.file, statement.first_line))
    project.facts[FACT] = [list(group) for group in reader.groups.values()]


def _id(statement: Statement) -> str:
    return f"group:{statement.module.file}:{statement.binds[0]}"


class _Reader:
    def __init__(self, code: Codebase, nodes: Sequence[NodeSpec]) -> None:
        self.groups: dict[str, Group] = {}
        self._code = code
        self._nodes = {node.location: node.id for node in nodes}
        self._parents: dict[str, str] = {}

    def read(self, statement: Statement) -> None:
        _, _, arguments, keywords = statement.value
        given = {name: expression for name, expression, _ in keywords}
        for name in given.keys() - _OPTIONS:
            raise unknown("option", name, _OPTIONS) if name else UsageError("it has **", _FORM)
        if len(arguments) != 1 or not {"members", "output"} <= given.keys():
            raise UsageError("it needs a name, then members= and output=", _FORM)
        if len(statement.module.binders[statement.binds[0]]) > 1:
            raise UsageError("its variable is assigned more than once", "Give it one of its own.")
        name = _text(arguments[0], "name")
        description = _text(given.get("description", ("constant", "")), "description")
        form, *items = given["members"]
        if not name.strip() or form not in ("list", "tuple") or not items[0]:
            raise UsageError("it needs a name, and a list of one or more members", _FORM)
        id, members = _id(statement), [self._reference(statement, item) for item in items[0]]
        for place, member in enumerate(members):
            if member in self._parents or member in members[:place]:
                other = self._parents.get(member, id)
                raise UsageError(f"{member} is already in {other}", "Put it in one group, once.")
        output = above = self._reference(statement, given["output"])
        while above in self._parents:
            above = self._parents[above]
        if above not in members:
            raise UsageError(
                f"its output {output} is not in it", "Name one of its members, or of theirs."
            )
        self._parents.update(dict.fromkeys(members, id))
        self.groups[id] = Group(id, name, description, members, output)

    def _reference(self, statement: Statement, expression: Any) -> str:
        """The id of a node, or of a group above this one. So no group can be in itself."""
        form, *chain = expression
        if form != "name":
            raise UsageError("a member or its output is not a plain name", _FORM)
        for target in self._code.resolve(statement.module, chain[0]):
            if isinstance(target, Statement) and target.binds:
                if target.module is statement.module and _id(target) in self.groups:
                    return _id(target)
                if id := self._nodes.get(f"{target.module.file}:{target.binds[0]}"):
                    return id
        raise UsageError(
            f"'{chain[0]}' is not a node that loads, or a group above it in this file",
            "Name a function that has a node's decorator, or the variable of an earlier group.",
        )


def _text(expression: Any, what: str) -> str:
    form, *value = expression
    if form != "constant" or type(value[0]) is not str:
        raise UsageError(f"its {what} is not literal text", _FORM)
    return value[0]

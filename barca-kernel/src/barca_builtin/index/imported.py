"""The indexer that imports the project, in a worker, and reads what the decorators recorded."""

from __future__ import annotations

from typing import TYPE_CHECKING

from barca.jobs import Call
from barca.model import NodeSpec
from barca_builtin.index.pipelines import Pipelines
from barca_builtin.index.static import signature_of
from barca_builtin.index.syntax.forms import DEF

if TYPE_CHECKING:
    from barca.protocols import Project


def index(project: Project) -> list[NodeSpec]:
    pipelines = Pipelines.of(project)
    definitions = {
        module.file: [
            (s.first_line, s.last_line, s.binds[0])
            for s in module.statements
            if s.form == DEF and len(module.binders[s.binds[0]]) == 1
        ]
        for module in pipelines.pipelines
    }
    call = Call("barca_builtin.runtime.indexing:import_project", [definitions], imports=True)
    found, errors, project.reads = project.call(call)
    for error in errors:
        project.report(error)
    statements = map(pipelines.statement, found)
    return [
        node._replace(signature=signature_of(statement)) if statement else node
        for node, statement in zip(found, statements, strict=True)
    ]

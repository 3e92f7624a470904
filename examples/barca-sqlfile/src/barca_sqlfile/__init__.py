"""Makes each `.sql` file of a project an asset, named after the file.

    -- input: orders(region, amount)
    select region, sum(amount) as total from orders group by region

An input is an asset that gives a list of dicts, and SQLite sees it as a table with the columns named.
The value is the rows of the last statement, again as dicts. Python takes it with `asset_ref("NAME")`.
"""

from collections.abc import Callable, Generator
from functools import partial
from pathlib import Path
from typing import Any

from barca import hookimpl
from barca.digests import digest
from barca.errors import UsageError
from barca.model import Code, Edge, NodeSpec, Options, Signature
from barca.protocols import Project
from barca.rules import NodeKind
from barca_sqlfile.script import decode, tables_of

BARCA_API = 2


class SqlKind(NodeKind):
    decorator = ""

    def function(self, node: NodeSpec) -> Callable[..., Any]:
        from barca_sqlfile.query import run  # Only workers need SQLite.

        # Run the text that was hashed: the file may have been saved again since.
        return partial(run, node.file, str(node.options.extra["sql"]))


@hookimpl
def barca_node_kinds() -> dict[str, NodeKind]:
    return {"sql": SqlKind()}


@hookimpl(wrapper=True)
def barca_index(project: Project) -> Generator[None, list[NodeSpec], list[NodeSpec]]:
    nodes = list((yield))
    for path in project.find(".sql"):
        file = Path(path).relative_to(project.root).as_posix()
        project.files.append(file)
        try:
            nodes.append(node_of(file, decode(file, project.read(path))))
        except UsageError as error:
            project.report(error)
    return nodes


def node_of(file: str, text: str) -> NodeSpec:
    name = Path(file).stem
    inputs = tuple(table.name for table in tables_of(file, text))
    return NodeSpec(
        id=f"{file}:{name}",
        name=name,
        kind="sql",
        file=file,
        line=1,
        inputs=tuple(Edge.to(upstream, upstream) for upstream in inputs),
        options=Options(extra={"sql": text}),  # This reaches workers, and `code.source` does not.
        signature=Signature(inputs),
        code=Code(body=digest(text), source=text),
    )

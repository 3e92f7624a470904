"""Makes a view of each node that a query may use, and notes those that are out of date."""

from __future__ import annotations

import json
import os
import shlex
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Any

import pyarrow as pa

from barca import Kernel, keys
from barca.errors import Unloadable, UsageError
from barca.jobs import Call
from barca.records import Result
from barca.runs import NodeReport, RunReport, StepReport, refresh_command
from barca.values import Artifact, Lost
from barca_frames import TABLE_FORMATS
from barca_frames.arrow_types import plain
from barca_frames.libraries.duckdb import Columns, batches_of, relation_of
from barca_frames.sql import records
from barca_frames.sql_text import identifier, names, statements
from barca_frames.stored import Stored, columns_of
from barca_views.nodes import node_status
from barca_views.states import State, step_state

_READ_JSON = """from read_json(?, format = 'newline_delimited', records = true, sample_size = -1,
    map_inference_threshold = -1, field_appearance_threshold = 0, maximum_object_size = 268435456)"""


class Catalog:
    def __init__(self, kernel: Kernel, report: RunReport, connection: Any, scratch: str) -> None:
        self.report, self.connection, self.scratch = report, connection, scratch
        self.kernel = kernel
        self.warnings: list[dict[str, str]] = []
        self.problems: dict[str, UsageError] = {}  # Why a view is missing, by name in lower case.
        uses = Counter(node.spec.label.lower() for node in report.nodes.values())
        self.nodes: dict[str, NodeReport] = {}
        for id, node in report.nodes.items():
            label = node.spec.label
            self.nodes[label if uses[label.lower()] == 1 else id] = node
            if uses[label.lower()] > 1:
                ids = [i for i, n in report.nodes.items() if n.spec.label.lower() == label.lower()]
                self.problems[label.lower()] = UsageError(
                    f"'{label}' names several nodes",
                    f"Use one of: {', '.join(map(identifier, ids))}.",
                )

    def create_views(self, query: str) -> None:
        """Only those that the query names, unless it asks what there is."""
        tokens = [token for statement in statements(query) for token in statement]
        words = names(tokens) | {t.value.lower() for t in tokens if t.kind == "text"}
        lists = {"show", "tables"} <= words or words & {
            "information_schema",
            "show_tables",
            "duckdb_views",
            "duckdb_columns",
        }
        for name, node in self.nodes.items():
            if lists or name.lower() in words:
                try:
                    self._create(name, node)
                except UsageError as problem:
                    self.problems[name.lower()] = problem
        self.connection.execute("create schema barca")
        for name, rows in records.TABLES.items():
            if lists or {"barca", name} <= words:
                [table], columns = self._of_json([rows(self.kernel, self.report)])
                self.connection.register("rows", relation_of(table, columns, self.connection))
                self.connection.execute(f"create table barca.{name} as from temp.rows")
                self.connection.unregister("rows")

    def _remedy(self, node: NodeReport) -> str:
        spec, env = node.spec, self.kernel.config.env
        policy = self.kernel.plugins.policy(spec.options.freshness.name)
        is_pinned = node.kind.cached and policy.pinned
        command = f"barca {node.kind.command} {shlex.quote(spec.id)}"
        command = refresh_command(self.report.plan.graph, spec) if is_pinned else command
        if any(pin.node == spec.id for pin in self.kernel.reader.pinned()):
            command = f"barca unpin {shlex.quote(spec.id)}"
        return f"Run `{command}{'' if env == 'default' else f' --env {env}'}`."

    def _create(self, name: str, node: NodeReport) -> None:
        every = list(node.steps.values())
        found = [(step, result) for step in every if (result := step.result or step.current)]
        if not found:
            problem = "has no result yet" if node.has_keys else "has keys that are not known yet"
            raise UsageError(f"{name} {problem if every else 'has no keys'}", self._remedy(node))
        try:
            parts, columns = self._tables(name, node, [result for _, result in found])
        except (Lost, Unloadable):
            raise UsageError(
                f"the stored result of {name} cannot be read", self._remedy(node)
            ) from None
        try:
            table = pa.concat_tables(parts, promote_options="permissive") if parts[1:] else parts[0]
        except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
            problem = f"the keys of {name} have columns of different types: {error}"
            raise UsageError(problem, "Return the same types for every key.") from None
        for column, values in _keys(node, [step for step, _ in found]).items():
            if column.lower() not in map(str.lower, table.column_names):
                table = table.append_column(column, _repeated(values, map(len, parts)))
        if not table.num_columns:
            raise UsageError(f"{name} is a table with no columns", "Query another view.")
        relation_of(table, columns, self.connection).create_view(name)
        self._warn(name, node, every, len(found))

    def _warn(self, name: str, node: NodeReport, steps: list[StepReport], shown: int) -> None:
        states = {step_state(node, step) for step in steps}
        if not states <= {State.CACHED, State.ALWAYS_RUNS} or shown < len(steps):
            why = node_status(self.kernel, self.report, node.spec.id)["cache"]["detail"]
            state = (
                "is stale" if shown == len(steps) else f"has only {shown} of its {len(steps)} keys"
            )
            message = f"{name} {state} ({why}). {self._remedy(node)}"
            self.warnings.append({"kind": "stale", "node": node.spec.id, "message": message})

    def _tables(
        self, name: str, node: NodeReport, results: list[Result]
    ) -> tuple[list[Any], Columns]:
        """An Arrow table for each result, and the SQL types if Arrow's do not say it all."""
        artifacts = [Artifact(result.blob, self.kernel.values) for result in results]
        if all(artifact.format in TABLE_FORMATS for artifact in artifacts):
            types = [
                Stored(a).label.get("columns", ()) if a.format != "csv" else () for a in artifacts
            ]
            tables = [
                columns_of(a) if a.format == "csv" else Stored(a).columns() for a in artifacts
            ]
            if any(table.schema != tables[0].schema for table in tables):
                tables = [plain(table) for table in tables]
            return tables, types[0] if types.count(types[0]) == len(types) else ()
        if all(artifact.format == "json" for artifact in artifacts):
            return self._of_json([artifact.load() for artifact in artifacts])
        call = Call("barca_frames.sql.pickles:as_rows", [[result.blob for result in results]])
        values = self.kernel.call(self.report.plan.graph, node.spec, call)
        if isinstance(values, str):
            raise UsageError(
                f"the result of {name} is a pickle that cannot be queried: {values}",
                "Return a table, or lists and dicts of plain values.",
            )
        return self._of_json(values)

    def _of_json(self, values: Sequence[Any]) -> tuple[list[Any], Columns]:
        """A dict is one row, and a list a row for each item. What is not a dict is the column `json`."""
        groups = [value if isinstance(value, list) else [value] for value in values]
        rows = [
            row if isinstance(row, dict) else {"json": row} for group in groups for row in group
        ]
        with open(path := os.path.join(self.scratch, "rows.jsonl"), "w") as file:
            file.writelines(
                json.dumps(row) + "\n"
                for row in (rows if any(rows) else [{"json": None}] * (len(rows) or 1))
            )
        batches, columns = batches_of(self.connection.sql(_READ_JSON, params=[path]))
        table, ends = batches.read_all(), accumulate(map(len, groups))
        return [
            table.slice(end - len(group), len(group))
            for group, end in zip(groups, ends, strict=True)
        ], columns


def _keys(node: NodeReport, steps: list[StepReport]) -> dict[str, list[Any]]:
    """A column for each dimension, of text if its keys' types differ, and the label of the whole key."""
    found = {}
    for place, dimension in enumerate(node.spec.dimensions):
        values = [step.values[place] for step in steps]
        is_mixed = len(set(map(type, values))) > 1
        found[dimension.name] = list(map(keys.text_of, values)) if is_mixed else values
    return {"partition": keys.labels([step.id.key for step in steps]), **found} if found else {}


def _repeated(values: list[Any], counts: Iterable[int]) -> Any:
    """As a dictionary, which takes four bytes a row however long the key is."""
    labels = pa.array(values)
    places = [pa.repeat(pa.scalar(at, pa.int32()), count) for at, count in enumerate(counts)]
    return pa.DictionaryArray.from_arrays(pa.concat_arrays(places), labels)

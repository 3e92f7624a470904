"""The tracker's parts for one run. Each is made, and imported, only if the run has use for it."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from barca.protocols import RunContext
    from barca_builtin.tracking.databases import Databases
    from barca_builtin.tracking.file_reads import FileReads
    from barca_builtin.tracking.foresight import Foresight
    from barca_builtin.tracking.import_order import ImportOrders
    from barca_builtin.tracking.marks import Marks
    from barca_builtin.tracking.ordering import Ordering
    from barca_builtin.tracking.outputs import Outputs
    from barca_builtin.tracking.putting_back import Restorer
    from barca_builtin.tracking.read_sets import ReadSets
    from barca_builtin.tracking.released import Released
    from barca_builtin.tracking.serving import Serving
    from barca_builtin.tracking.summarizing import Summarizer
    from barca_builtin.tracking.table_reads import TableReads


class Parts:
    def __init__(self, run: RunContext) -> None:
        self.run = run

    def has(self, part: str) -> bool:
        return part in vars(self)

    @cached_property
    def read_sets(self) -> ReadSets:
        from barca_builtin.tracking.read_sets import ReadSets

        return ReadSets(self.run)

    @cached_property
    def import_orders(self) -> ImportOrders:
        from barca_builtin.tracking.import_order import ImportOrders

        return ImportOrders(self.run.plan.graph)

    @cached_property
    def marks(self) -> Marks:
        from barca_builtin.tracking.marks import Marks

        return Marks(self.run)

    @cached_property
    def ordering(self) -> Ordering:
        from barca_builtin.tracking.ordering import Ordering

        return Ordering(self.run)

    @cached_property
    def outputs(self) -> Outputs:
        from barca_builtin.tracking.outputs import Outputs

        return Outputs(self.run, self.marks, self.ordering)

    @cached_property
    def foresight(self) -> Foresight:
        from barca_builtin.tracking.foresight import Foresight

        return Foresight(self.outputs, self.ordering)

    @cached_property
    def restorer(self) -> Restorer:
        from barca_builtin.tracking.putting_back import Restorer

        return Restorer(self.run, self.marks, self.ordering, self.outputs)

    @cached_property
    def file_reads(self) -> FileReads:
        from barca_builtin.tracking.file_reads import FileReads

        return FileReads(self.run, self.marks, self.ordering, self.outputs)

    @cached_property
    def databases(self) -> Databases:
        from barca_builtin.tracking.databases import Databases

        return Databases(self.run, self.marks, self.ordering)

    @cached_property
    def table_reads(self) -> TableReads:
        from barca_builtin.tracking.table_reads import TableReads

        return TableReads(self.run, self.marks, self.ordering, self.databases)

    @cached_property
    def serving(self) -> Serving:
        from barca_builtin.tracking.serving import Serving

        return Serving(self.run, self.ordering, self.outputs, self.databases, lambda: self.restorer)

    @cached_property
    def released(self) -> Released:
        from barca_builtin.tracking.released import Released

        readers = self.file_reads, self.table_reads
        return Released(self.run, self.marks, self.ordering, self.databases, *readers)

    @cached_property
    def summarizer(self) -> Summarizer:
        from barca_builtin.tracking.summarizing import Summarizer

        return Summarizer(self.ordering, lambda: self.marks, lambda: self.databases)

"""Takes a worker from bare Python to a node's step, and says where on the way it is to fork.

Each fork leaves a template behind: a process that has run no step that could matter, and that can
be forked again for far less than it took to make it.
"""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from enum import IntEnum
from typing import TYPE_CHECKING

from barca import reads
from barca.jobs import Batch, Context, Host, Job, Lesson, Preparation
from barca_builtin.facts import Facts
from barca_builtin.isolation import generators, libraries
from barca_builtin.isolation.ahead import imported_since, suits_any_step
from barca_builtin.isolation.footprint import Footprint
from barca_builtin.isolation.imports import Imports
from barca_builtin.runtime import leftovers
from barca_builtin.runtime.inherited import all_import_reads

if TYPE_CHECKING:
    from barca.model import NodeSpec
    from barca_builtin.isolation.reach import Reach
    from barca_builtin.runtime.importer import Importer
    from barca_builtin.runtime.steps import Steps

# What was got in one of these ways may be different a moment later, with nothing to show for it.
_PERISHABLE = (reads.DATE, reads.HOST, reads.PROGRAM, reads.UNSEEN)
_QUICK_IMPORT_SECONDS = 0.5  # A slower import of the project is not made again for a library.


class Stage(IntEnum):
    """What a process is there to hold. A stage that would add nothing is left out."""

    BARE = 0
    LIBRARIES = 1  # Those that any step may find imported.
    PROJECT = 2
    NODE = 3  # The other libraries that one node's function imports, for that node's keys.
    STEPS = 4


class Templates:
    """A `barca.jobs.Templates`."""

    def __init__(
        self,
        importer: Importer,
        steps: Steps,
        host: Host,
        on_adoption: Callable[[Context], None],
        preparing: Callable[[Batch], AbstractContextManager[None]],
    ) -> None:
        self.imports = Imports(importer.sources, importer.layout.root)
        self._importer, self._steps, self._tenancy = importer, steps, steps.attempts.tenancy
        self._host, self._on_adoption, self._preparing = host, on_adoption, preparing
        self._stage = Stage.BARE
        self._is_in_use = False  # An executor that does not fork never calls `prepare`.
        self._seconds = 0.0  # Spent on preparing the job in hand.
        self._ahead = importer.ahead
        self._asked_ahead: set[str] = set()  # The modules that were imported ahead of the project,
        self._held: set[str] = set()  # and all the packages that this has brought in.
        self._holds_nothing = False  # The project has turned out to need its imports in order.
        self._lesson = Lesson()  # Its last fork's.
        self._inherited = 0  # How many modules it was forked with.
        self._footprint: Footprint | None = None
        self._project_seconds = 0.0  # Spent on importing the project.
        self._imported_in = ""  # The id of the run for which it first imported the project.
        # The last time that the project's process was forked:
        self._files: set[str] = set()  # It had imported these,
        self._node_id = ""  # and it was for this node,
        self._is_as_it_was = False  # and it has done nothing since.

    # For the executor

    def prepare(self, batch: Batch) -> Iterator[Preparation]:
        self._is_in_use, job, start = True, batch.jobs[0], time.perf_counter()
        if self._stage is not Stage.STEPS:
            if self._stage < Stage.PROJECT:
                yield from self._prepare_libraries(job)
            is_imported = self._import_the_project(batch)
            if self._ahead.came_too_early:
                self._holds_nothing = True
                yield Preparation.GO_BACK
            if is_imported:
                yield from self._prepare_steps(job)
        self._seconds = time.perf_counter() - start

    def lesson(self) -> Lesson:
        names = [*imported_since(self._inherited), *self._lesson.modules]
        if self._tenancy.has_undone_changes:  # The step may have made them for an import's sake.
            names = [] if self.imports.are_steered_by_steps else list(filter(suits_any_step, names))
        own = set(filter(self._importer.file_of, {name.partition(".")[0] for name in names}))
        return Lesson(
            [name for name in names if name.partition(".")[0] not in own],
            self._importer.observer.system_calls.is_installed,
            self._holds_nothing,
        )

    def learn(self, lesson: Lesson) -> None:
        self._lesson = lesson
        self._holds_nothing |= lesson.forbids_importing_ahead

    def adopt(self, context: Context) -> bool:
        if self._stage > Stage.LIBRARIES or self._importer.modules or not self._is_in_use:
            return False
        self._on_adoption(context)
        self.imports = Imports(context.sources, context.root)
        return not self._holds_too_much()

    # For the runtime

    def suits(self, run_id: str, job: Job, is_the_same_run: bool) -> bool:
        """False if one of the templates above this process would do better."""
        node = job.node
        if self._stage <= Stage.LIBRARIES and self._holds_too_much():
            return False
        if self._stage >= Stage.PROJECT and self._would_not_keep_a_library(job):
            return False
        if self._stage <= Stage.PROJECT:
            if self._ahead.has_brought_matplotlib and self.imports.has_settings_for("matplotlib"):
                return False
            return not self._has_gone_off_for(node, run_id)
        if self._stage is Stage.NODE:
            return is_the_same_run and node is not None and node.id == self._node_id
        # What the project imports is to be imported in the template, where it is kept.
        is_imported = not (node and _calls_its_function(job)) or node.file in self._files
        return is_the_same_run and is_imported and not self._has_gone_off_for(node, run_id)

    def needs_preparing(self, job: Job) -> bool:
        """For a job in the middle of a batch."""
        if self._stage is Stage.STEPS or not (self._is_in_use and job.node):
            return False
        return job.node.file != self._importer.current or not self._can_run_in_place(job)

    def take_seconds(self) -> float:
        seconds, self._seconds = self._seconds, 0.0
        return seconds

    # Libraries

    def _holds_too_much(self) -> bool:
        """Whether a library would have come out otherwise, had it been imported after the project."""
        if not self._asked_ahead or self._holds_nothing:
            return bool(self._asked_ahead)
        is_allowed = all(map(self.imports.may_come_ahead, self._asked_ahead))
        return not (is_allowed and self._held.isdisjoint(self.imports.top_level_names))

    def _would_not_keep_a_library(self, job: Job) -> bool:
        """One that is imported after the project is lost at an edit. So it goes in before."""
        if self.imports.held_packages <= sys.modules.keys():  # As is usual, and quick to tell.
            return False
        if not (self._is_in_use and job.node and _calls_its_function(job)) or self._holds_nothing:
            return False
        if self._project_seconds > _QUICK_IMPORT_SECONDS:
            return False
        return self._ahead.lacks_a_package_of(self.imports.held_libraries(job.node))

    def _learnt(self) -> list[str]:
        if self._holds_nothing or self.imports.are_steered_by_steps:
            return []
        names = filter(suits_any_step, self._lesson.modules)
        return [name for name in names if not self.imports.has_settings_for(name)]

    def _prepare_libraries(self, job: Job) -> Iterator[Preparation]:
        wanted = list(filter(self.imports.may_come_ahead, self._learnt()))
        call = job.call
        if not self._holds_nothing and (not call or call.imports or call.wants_libraries):
            wanted = self.imports.held_libraries(job.node) + wanted
        if self._stage is Stage.BARE and any(map(libraries.can_be_held, wanted)):
            yield from self._fork(Stage.LIBRARIES)
        if self._stage is Stage.LIBRARIES:
            count = len(sys.modules)
            self._asked_ahead.update(name for name in wanted if name not in sys.modules)
            self._ahead.make(wanted, is_before_the_project=True)
            self._held.update(name for name in imported_since(count) if "." not in name)
            if self._holds_too_much():
                self._holds_nothing = True
                yield Preparation.GO_BACK
        if self._is_cheap_to_start_again:
            self._footprint = self._importer.footprint = Footprint()
        elif not self._footprint or self._footprint.is_safe_to_fork():
            yield from self._fork(Stage.PROJECT)
        self._stage = Stage.PROJECT

    # The project

    @property
    def _is_cheap_to_start_again(self) -> bool:
        """So a template that has not imported the project would save nothing."""
        is_first = self._stage is Stage.BARE and self._host.is_quick_to_replace
        return is_first and self.imports.are_trivial

    def _import_the_project(self, batch: Batch) -> bool:
        """As far as the first job needs it. False if that fails, as the job then will."""
        job, self._imported_in = batch.jobs[0], self._imported_in or batch.run_id
        start = time.perf_counter()
        with self._preparing(batch):
            try:
                if job.node and _calls_its_function(job):
                    self._steps.function(job.node)
            except BaseException:
                return False
        self._project_seconds += time.perf_counter() - start
        return True

    def _has_gone_off_for(self, node: NodeSpec | None, run_id: str) -> bool:
        """A sensor or a task is not given what an import fetched for an earlier run."""
        if self._imported_in in ("", run_id) or not node or self._kind_is_cached(node):
            return False
        return any(read.kind in _PERISHABLE for read in all_import_reads(self._importer))

    def _kind_is_cached(self, node: NodeSpec) -> bool:
        return self._importer.plugins.kind(node.kind).cached

    # Steps

    def _prepare_steps(self, job: Job) -> Iterator[Preparation]:
        importer, node = self._importer, job.node
        if not importer.modules or self._can_run_in_place(job) or not self._is_safe_to_fork(job):
            self._is_as_it_was = False
            return
        self._ahead.make(self._learnt())
        if node and self._kind_is_cached(node) and not job.call:
            importer.observer.watch_before_forking(self._lesson.has_watched_system_calls)
        is_next_key = node and node.id == self._node_id and not self._may_steer_imports(job)
        own = self._own_libraries(node) if node and is_next_key else []
        self._files, self._node_id = set(importer.modules), node.id if node else ""
        self._is_as_it_was = True
        if own and self._stage is Stage.PROJECT:
            yield from self._fork(Stage.NODE)
            self._ahead.make(own)
            self._is_as_it_was = False
            if not self._is_safe_to_fork(job):
                return
        is_for_one_node = self._stage is Stage.NODE
        yield from self._fork(Stage.STEPS)
        if is_for_one_node:
            self._tenancy.tenant = self._node_id

    def _may_steer_imports(self, job: Job) -> bool:
        """Whether the step may set things up for a library that it then imports."""
        if not (self.imports.are_steered_by_steps and (reach := self._reach_of(job))):
            return False
        imports_a_helper = not reach.packages.isdisjoint(self.imports.top_level_names)
        return reach.may_steer_imports or imports_a_helper or not reach.is_complete

    def _own_libraries(self, node: NodeSpec) -> list[str]:
        """Those that its last key has had to import, and that its next one would again."""
        names = [name for name in self._lesson.modules if name not in sys.modules]
        packages = libraries.DRIVERS.union(node.code.packages)
        return [name for name in names if name.partition(".")[0] in packages]

    def _can_run_in_place(self, job: Job) -> bool:
        """A step that has no way to change anything leaves a template as good as it was."""
        if job.call or {b.format for given in job.arguments for b in given.blobs} - {"json"}:
            return False
        reach = self._reach_of(job)
        return not reach or reach.is_plain

    def _reach_of(self, job: Job) -> Reach | None:
        if not (job.node and _calls_its_function(job)):
            return None
        try:
            function = self._steps.function(job.node)
        except BaseException:  # The job fails with the same error.
            return None
        return self._tenancy.reach_of(function)

    def _is_safe_to_fork(self, job: Job) -> bool:
        importer, node, reach = self._importer, job.node, self._reach_of(job)
        seeds = Facts.of(node).seeds if node else ()
        if node:
            self._steps.attempts.globals.remember(node.file, seeds)
        # Each fork would draw the same numbers from it, even if it has no seed.
        if not self._footprint or (reach and any(map(generators.is_generator, reach.opaque))):
            return False
        if self._is_as_it_was and len(self._files) == len(importer.modules):
            return True
        leftovers.flush(importer.modules.values())
        importer.observer.close()
        if self._footprint.moved_generators(seeds):
            self._tenancy.watch_generators(but=seeds)
        return self._footprint.is_safe_to_fork(seeds)

    def _fork(self, stage: Stage) -> Iterator[Preparation]:
        """Only the child gets past the `yield`."""
        self._importer.observer.close()
        yield Preparation.FORK
        self._stage, self._inherited, self._lesson = stage, len(sys.modules), Lesson()
        generators.reseed()
        self._footprint = self._importer.footprint = Footprint() if stage < Stage.STEPS else None


def _calls_its_function(job: Job) -> bool:
    return not job.call or job.call.imports

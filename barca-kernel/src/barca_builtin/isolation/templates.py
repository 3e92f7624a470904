"""Takes a worker from bare Python to a node's step, and says where on the way it is to fork.

Each fork leaves a template behind: a process that has run no step that could matter, and that can
be forked again for far less than it took to make it.
"""

from __future__ import annotations

import gc
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from enum import IntEnum
from typing import TYPE_CHECKING

from barca.jobs import Batch, Context, Job, Lesson, Preparation
from barca.observe import untracked
from barca_builtin.facts import Facts
from barca_builtin.isolation import generators, libraries
from barca_builtin.isolation.footprint import Footprint
from barca_builtin.isolation.imports import Imports
from barca_builtin.runtime import leftovers

if TYPE_CHECKING:
    from barca.model import NodeSpec
    from barca_builtin.runtime.importer import Importer
    from barca_builtin.runtime.steps import Steps


class Stage(IntEnum):
    """What a process is there to hold."""

    BARE = 0
    LIBRARIES = 1
    PROJECT = 2
    STEPS = 3


class Templates:
    """A `barca.jobs.Templates`."""

    def __init__(
        self,
        importer: Importer,
        steps: Steps,
        on_adoption: Callable[[Context], None],
        preparing: Callable[[Batch], AbstractContextManager[None]],
    ) -> None:
        self.stage = Stage.BARE
        self.imports = Imports(importer.sources)
        self._importer, self._steps, self._tenancy = importer, steps, steps.attempts.tenancy
        self._on_adoption, self._preparing = on_adoption, preparing
        self._seconds = 0.0  # Spent on preparing the job in hand.
        self._is_in_use = False  # An executor that does not fork never calls `prepare`.
        self._found_tuning = False
        self._tried: set[str] = set()  # The libraries that it has imported ahead, or failed to.
        self._to_learn: list[str] = []
        self._inherited: set[str] = set()  # The modules that it was forked with.
        self._added: set[str] = set()  # The packages that importing ahead has brought in.
        self._footprint: Footprint | None = None
        self._forked_for: set[str] = set()  # The files that its template had imported.

    @property
    def _imports_ahead(self) -> bool:
        return not (self._found_tuning or self.imports.tunes_libraries)

    def _is_in_the_project_s_way(self) -> bool:
        """Whether a library that is imported already would have come out otherwise afterwards."""
        if not self._added:
            return False
        return not (self._imports_ahead and self._added.isdisjoint(self.imports.top_level_names))

    def _has_tuned_libraries(self) -> bool:
        return any(map(libraries.names_tuning, self._importer.environment.changed_by_the_project()))

    # For the executor

    def prepare(self, batch: Batch) -> Iterator[Preparation]:
        self._is_in_use, job = True, batch.jobs[0]
        if self.stage is Stage.STEPS:
            return
        start = time.perf_counter()
        if self.stage < Stage.PROJECT:
            yield from self._prepare_libraries(job)
        yield from self._prepare_project(batch)
        self._seconds = time.perf_counter() - start

    def lesson(self) -> Lesson:
        new = [name for name in list(sys.modules) if name not in self._inherited]
        is_tuned = self._found_tuning or self._has_tuned_libraries()
        return Lesson(
            [] if is_tuned else list(filter(self._is_worth_holding, new)), self._found_tuning
        )

    def learn(self, lesson: Lesson) -> None:
        self._to_learn += lesson.modules
        self._found_tuning |= lesson.forbids_importing_ahead

    def adopt(self, context: Context) -> bool:
        if self.stage > Stage.LIBRARIES or self._importer.modules or not self._is_in_use:
            return False
        self._on_adoption(context)
        self.imports = Imports(context.sources)
        return not self._is_in_the_project_s_way()

    # For the runtime

    def suits(self, job: Job, is_the_same_run: bool) -> bool:
        """False if one of the templates above this process would do better."""
        if self.stage is not Stage.STEPS:
            return not self._is_in_the_project_s_way()
        # What the project imports is to be imported there, where it is kept.
        is_known = not (job.node and _calls_its_function(job)) or job.node.file in self._forked_for
        return is_the_same_run and is_known

    def needs_preparing(self, job: Job) -> bool:
        """For a job in the middle of a batch."""
        if self.stage is not Stage.PROJECT or not job.node:
            return False
        return job.node.file != self._importer.current or not self._can_run_in_place(job)

    def take_seconds(self) -> float:
        seconds, self._seconds = self._seconds, 0.0
        return seconds

    # The stages

    def _fork(self, stage: Stage) -> Iterator[Preparation]:
        """Only the child gets past the `yield`."""
        leftovers.flush(self._importer.modules.values())
        self._importer.observer.close()
        yield Preparation.FORK
        self.stage, self._inherited = stage, set(sys.modules)
        generators.reseed()
        self._footprint = self._importer.footprint = Footprint() if stage < Stage.STEPS else None

    def _prepare_libraries(self, job: Job) -> Iterator[Preparation]:
        wanted = self.imports.held_libraries(job.node) if self._needs_the_project(job) else []
        wanted = [*wanted, *self._to_learn] if self._imports_ahead else []
        if self.stage is Stage.BARE and any(map(libraries.can_be_held, wanted)):
            yield from self._fork(Stage.LIBRARIES)
        if self.stage is Stage.LIBRARIES:
            before = set(sys.modules)
            self._import(wanted)
            self._added |= {name for name in sys.modules.keys() - before if "." not in name}
            if self._is_in_the_project_s_way():
                self._found_tuning = True
                yield Preparation.GO_BACK
        if not self._footprint or self._footprint.is_safe_to_fork():
            yield from self._fork(Stage.PROJECT)
        self.stage = Stage.PROJECT

    def _prepare_project(self, batch: Batch) -> Iterator[Preparation]:
        job, importer = batch.jobs[0], self._importer
        node = job.node
        with self._preparing(batch):
            if node and _calls_its_function(job):
                try:
                    self._steps.function(node)
                except BaseException:  # The job fails with the same error.
                    return
        if self._imports_ahead and self._has_tuned_libraries():
            self._found_tuning = True
            if self._added:
                yield Preparation.GO_BACK
        if not (importer.modules and self._footprint) or self._can_run_in_place(job):
            return
        seeds = _seeds(node) if node else ()
        self._steps.attempts.globals.remember(node.file if node else "", seeds)
        importer.observer.close()
        if self._footprint.is_safe_to_fork(seeds) and not self._has_own_generator(job):
            self._import(self._to_learn if self._imports_ahead else ())
            if node and importer.plugins.kind(node.kind).cached and not job.call:
                importer.observer.watch_before_forking()
            self._forked_for = set(importer.modules)
            yield from self._fork(Stage.STEPS)
        elif self._footprint.moved_generators(seeds):
            self._tenancy.watch_generators(but=seeds)

    def _needs_the_project(self, job: Job) -> bool:
        return _calls_its_function(job) or bool(job.call and job.call.imports)

    def _can_run_in_place(self, job: Job) -> bool:
        """A step that has no way to change anything leaves a template as good as it was."""
        if not job.node or job.call:
            return False
        if any(blob.format != "json" for argument in job.arguments for blob in argument.blobs):
            return False
        try:
            return self._tenancy.reach_of(self._steps.function(job.node)).is_plain
        except BaseException:
            return True

    def _has_own_generator(self, job: Job) -> bool:
        """Each fork would draw the same numbers from it, even if it has no seed."""
        if not (job.node and _calls_its_function(job)):
            return False
        reach = self._tenancy.reach_of(self._steps.function(job.node))
        return any(map(generators.is_generator, reach.opaque))

    def _is_worth_holding(self, module: str) -> bool:
        package = module.partition(".")[0]
        is_ours = package.startswith("barca") or package in sys.stdlib_module_names
        if not (is_ours or libraries.can_be_held(module)) or module in _NOT_QUIET:
            return False
        return not self._importer.file_of(package)

    def _import(self, names: Iterable[str]) -> None:
        """Each is a module, or a member of one. The project's own import will report any error."""
        was_collecting = gc.isenabled()
        gc.disable()
        with untracked():
            for name in names:
                if name not in self._tried and name not in sys.modules:
                    self._tried.add(name)
                    module, _, member = name.rpartition(".")
                    with suppress(Exception):
                        __import__(module or member, fromlist=[member] * bool(module))
        self._to_learn = []
        if was_collecting:
            gc.enable()


_NOT_QUIET = ("antigravity", "readline", "this")  # To import one is to use it.


def _seeds(node: NodeSpec) -> tuple[str, ...]:
    return Facts.of(node).seeds


def _calls_its_function(job: Job) -> bool:
    return bool(job.node and (not job.call or job.call.imports))

"""Lets a run leave the unchanged keys of a partitioned node alone, however many they are.

A node's summary *covers* ranges of places: the current results there have the right cache keys,
given the current results of the inputs. It also has a log of the places whose results were
replaced. A node below notes how far it has read that log, and stops covering the keys that
later entries reach. So a new or a late key costs what it touches. So does a changed item of a
dict that gives the keys: the summary has a digest for each block of those.

A ledger drops a summary in any commit that changes one of its node's current results, unless
that commit brings a new one. So whoever finds the summary that it last saw or wrote knows that
nobody else has changed the node.
"""

from __future__ import annotations

import os
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from itertools import zip_longest
from typing import TYPE_CHECKING

from barca.axes import Places
from barca.digests import digest
from barca.engine.deciding.inputs import shared_versions
from barca.engine.recording.listings import list_keys
from barca.model import Take
from barca.records import SUMMARIES, Read, StepStatus, Summary
from barca.runs import USABLE, Treatment
from barca.tuples import NamedTuple

if TYPE_CHECKING:
    from barca.engine.deciding.evidence import StoredEvidence
    from barca.engine.partitioning.grid import Grid
    from barca.engine.progress import Link, Node, Step
    from barca.engine.recording.journal import Journal
    from barca.records import Changes, Json, Result

MOST_FILES_CHECKED = 1000  # A node with more keys finds out that a file is lost when it is read.
_LOG_LENGTH = 100
_MOST_RANGES = 32  # Of one change. More count as the one range from the first to the last.
_BLOCK = 64  # Places.
# Each change adds to the listing before it, which `gc` then has to keep. A look at every key starts
# a new one, so that is done once in so many generations.
_LONGEST_LISTING = 100
_NONE = Summary("", "", ())


class _Replaced(NamedTuple):
    """An entry of a summary's log: the places whose results one run has replaced."""

    generation: int
    start: int
    stop: int


class _Account:
    """What a run knows of one node's summary."""

    def __init__(self, node: Node, grid: Grid, stored: Summary | None, epoch: int) -> None:
        self.node, self.grid = node, grid
        self.seen, self.epoch = stored, epoch  # What the ledger had, or was last given.
        self.is_ours = True  # Nobody else has changed the node's results since.
        if stored and _is_continued_by(stored, grid):
            self.earlier = stored
        else:  # To the nodes below, a new lineage says that any key may have changed.
            self.earlier = _NONE._replace(lineage=os.urandom(8).hex())
        self.basis = ""
        self.items = _item_digests(node)
        self.covered = Places()  # As of the results that the run began with.
        self.has_changed = False
        self.replaced: set[int] = set()

    @property
    def generation(self) -> int:
        return self.earlier.generation + self.has_changed

    def changed_items(self) -> Places:
        pairs = enumerate(zip_longest(self.items, self.earlier.items))
        blocks = [number for number, (now, then) in pairs if now != then]
        if blocks and self.earlier.generation % _LONGEST_LISTING == 0:
            return self.grid.everything
        return Places(*[range(number * _BLOCK, (number + 1) * _BLOCK) for number in blocks])

    def changes_since(self, noted: Sequence[Json]) -> Places | None:
        """The places that are not as they were when a node below noted this one. None: all."""
        lineage, generation, length = noted
        assert isinstance(generation, int)
        assert isinstance(length, int)
        if lineage != self.earlier.lineage or generation < self.earlier.log_start:
            return None
        if not self.is_ours:  # What another run has replaced is in no log that this one has read.
            return None
        logged = [range(start, stop) for at, start, stop in self.earlier.log if at > generation]
        grown = range(length, self.grid.length)
        return Places(*logged, grown) | Places.of(self.replaced)


class Summaries:
    def __init__(
        self,
        journal: Journal,
        evidence: StoredEvidence,
        variable: Callable[[str], str],
        are_trusted: bool,
    ) -> None:
        self._journal, self._evidence = journal, evidence
        self._variable, self._are_trusted = variable, are_trusted
        self._accounts: dict[str, _Account] = {}
        self._is_closing = False
        journal.add_summaries = self._add_to

    # Before a node's keys are decided

    def vouch(self, node: Node, grid: Grid) -> Places:
        """The places at which every key has a valid current result, with no need to look."""
        if node.pins or node.kind.polled or not node.replaces_current:
            return Places()
        stored = SUMMARIES.get(self._journal.ledger, node.spec.id)
        account = self._accounts[node.spec.id] = _Account(node, grid, stored, self._journal.epoch)
        account.basis, earlier = self._basis(node), account.earlier
        if not (self._are_trusted and account.basis and account.basis == earlier.of):
            return Places()
        account.covered = Places(*[range(*ends) for ends in earlier.covered]) & grid.everything
        account.covered -= account.changed_items()
        if not (account.covered and self._evidence_holds(account)):
            account.covered = Places()
        checks_each_file = earlier.has_files and node.step_count <= MOST_FILES_CHECKED
        # Under `--defer`, an input's key takes on another environment's result with no step run.
        if node.treatment is Treatment.RUN or node.is_steered or checks_each_file:
            return Places()
        if account.covered and node.links:
            self._confirm(filter(None, self._accounts_above(node)))
        vouched = self._still_covered(account) - self._expiring(account)
        vouched -= Places.of(node.forced.values())
        for link in sorted(node.links, key=lambda link: link.upstream is node):
            if vouched and link.upstream is not node:
                vouched -= _reached(link, grid, _unsteady(link.upstream.steps.values()))
            elif doubted := grid.everything - vouched:  # A key may change all that come after it.
                vouched &= Places(range(doubted.ranges[0].start if link.span else 0))
        node.listing = earlier.listing
        if len(vouched) == grid.length == earlier.length and node.step_count:
            node.summarized_version = earlier.version
        return vouched

    def _accounts_above(self, node: Node) -> list[_Account | None]:
        """One for each of its links. A pinned or a polled input has none."""
        return [self._accounts.get(link.upstream.spec.id) for link in node.links]

    def _basis(self, node: Node) -> str:
        """A digest of what all of its keys rest on, or "" if that is not known."""
        versions, worst = shared_versions(node, self._variable)
        if worst or node.planned.lacks_inputs:
            return ""
        return digest(
            node.spec.definition,
            str(node.spec.options.cutoff),
            *versions,
            *[source.version for source in _dicts(node) if not _gives_the_lead(source, node)],
            *[link.identity for link in node.links],
        )

    def _evidence_holds(self, account: _Account) -> bool:
        spec, earlier, covered = account.node.spec, account.earlier, account.covered.ranges
        if earlier.has_files:  # Files that are lost are most often all lost.
            ends = account.grid.at(Places.of([covered[0][0], covered[-1][-1]]))
            if any(map(self._evidence.lost, self._journal.current([spec.id], list(ends)))):
                return False
        reads = _reads_of(earlier)
        return not reads or self._evidence.tracker.summary_holds(spec, reads)

    def _expiring(self, account: _Account) -> Places:
        """The places whose results time alone can make stale."""
        spec, grid = account.node.spec, account.grid
        if self._evidence.expires(spec):
            count = self._evidence.expiring_keys(spec)
            return grid.everything if count is None else grid.axis.newest(count)
        return Places(range(grid.length - grid.axis.unfinished, grid.length))

    def _still_covered(self, account: _Account) -> Places:
        """Without what the inputs' changes have reached, those of this run included."""
        covered, earlier, grid = account.covered, account.earlier, account.grid
        for link, noted in zip(account.node.links, earlier.inputs if covered else (), strict=False):
            theirs = self._accounts.get(link.upstream.spec.id)
            changed = theirs.changes_since(noted) if theirs else None
            if changed is None or (not link.span and grid.length != earlier.length):
                return Places()
            covered -= _reached(link, grid, changed)
        return covered

    def still_stands(self, node: Node) -> bool:
        """Whether the results that were just read are those that the summary covers."""
        account = self._accounts[node.spec.id]
        self._confirm([account])
        return account.is_ours

    def _confirm(self, accounts: Iterable[_Account]) -> None:
        self._journal.catch_up()
        old = {a.node.spec.id: a for a in accounts if a.is_ours and a.epoch != self._journal.epoch}
        stored = SUMMARIES.read(self._journal.ledger, list(old)) if old else {}
        for id, account in old.items():
            seen, now = account.seen, stored.get(id)
            account.is_ours = bool(seen and now and _name(seen) == _name(now))
            account.epoch = self._journal.epoch

    # As results are committed

    def close(self) -> None:
        """The run has ended, so the next commit has its summaries."""
        self._is_closing = True

    def _add_to(self, changes: Changes) -> None:
        changed = self._take_in(changes.current)
        if not (changed or self._is_closing):
            return
        self._confirm(self._accounts.values())
        for id, account in self._accounts.items():
            if not account.is_ours or account.node.is_forecast:
                continue
            if self._is_closing:
                summary = self._summary(account)
            elif id in changed:  # It covers nothing, and only shows who changed the node last.
                summary = _NONE._replace(of=os.urandom(8).hex())
            else:
                continue
            if summary != account.seen:
                account.seen = changes.summaries[id] = summary

    def _take_in(self, results: Sequence[Result]) -> set[str]:
        changed = set()
        for result in results:
            if account := self._accounts.get(result.node):
                changed.add(result.node)
                account.has_changed = True
                if (step := account.node.steps.get(result.key)) is None:
                    account.is_ours = False
                elif step.current:
                    account.replaced.add(step.place)
        return changed

    def _summary(self, account: _Account) -> Summary:
        node, grid, earlier = account.node, account.grid, account.earlier
        inputs = self._accounts_above(node)
        known = [each for each in inputs if each and each.is_ours and not each.node.is_forecast]
        kept = Places()
        fresh: list[Result] = []
        if account.basis and len(known) == len(inputs):
            kept, fresh = self._coverage(account)
        reads = _reads_of(earlier) if kept else []
        if any(result.reads_json or result.writes_json for result in fresh):
            found = self._evidence.tracker.summarize(node.spec, fresh, reads)
            reads, fresh = (reads, []) if found is None else (list(found), fresh)
        steps = [node.steps[result.key] for result in fresh]
        covered = kept | Places.of([step.place for step in steps])
        has_grown = grid.length != earlier.length
        is_same = earlier.of == account.basis and not (account.has_changed or has_grown)
        is_whole = len(node.steps) == grid.length * grid.width and node.status in USABLE
        replaced = _coarse(Places.of(account.replaced)).ranges
        log = list(map(_Replaced._make, earlier.log))
        log += [_Replaced(account.generation, part.start, part.stop) for part in replaced]
        return Summary(
            of=account.basis,
            version=node.version if is_whole else earlier.version if is_same else "",
            reads=[list(read) for read in reads],
            has_files=bool(kept and earlier.has_files) or any(r.blob.data is None for r in fresh),
            keys=digest(*grid.identity(grid.length)),
            length=grid.length,
            covered=[[part.start, part.stop] for part in covered.ranges],
            inputs=[[each.earlier.lineage, each.generation, each.grid.length] for each in known],
            lineage=earlier.lineage,
            generation=account.generation,
            log=list(map(list, log[-_LOG_LENGTH:])),  # As JSON gives it back, to compare the two.
            log_start=log[-_LOG_LENGTH - 1].generation
            if len(log) > _LOG_LENGTH
            else earlier.log_start,
            listing=list_keys(node, steps, earlier.listing if kept else "", self._journal),
            items=account.items,
        )

    def _coverage(self, account: _Account) -> tuple[Places, list[Result]]:
        """The places that stay covered, and the results at those that this run has found valid."""
        grid, by_place, doubted = account.grid, dict[int, list["Result"]](), set[int]()
        for step in account.node.steps.values():
            if step.result and _is_valid(step):
                by_place.setdefault(step.place, []).append(step.result)
            elif step.place not in (account.node.vouched or ()):
                doubted.add(step.place)
        expiring = self._expiring(account)
        whole = (
            Places.of([p for p, found in by_place.items() if len(found) == grid.width]) - expiring
        )
        # One key that has run may have read something new, so its whole place loses the old cover.
        uncovered = whole | expiring | Places.of(doubted | account.replaced)
        return self._still_covered(account) - uncovered, [r for p in whole for r in by_place[p]]


def _is_continued_by(summary: Summary, grid: Grid) -> bool:
    """Whether the grid has all of the summary's keys at their places, and perhaps more after them."""
    if not summary.lineage or grid.length < summary.length:
        return False
    return summary.keys == digest(*grid.identity(summary.length))


def _dicts(node: Node) -> list[Node]:
    """The inputs of which each key takes one item."""
    sources = [upstream for edge, upstream in node.inputs if edge.take is Take.ENTRY]
    return [source for source in sources if source.entries and source.entries.versions is not None]


def _gives_the_lead(source: Node, node: Node) -> bool:
    """Whether its items go with the node's places, one each."""
    given = [n for n, each in enumerate(node.spec.dimensions) if each.source == source.spec.id]
    return given == [node.lead]


def _item_digests(node: Node) -> list[str]:
    for source in _dicts(node):
        if _gives_the_lead(source, node) and source.entries and source.entries.versions:
            versions = list(map(source.entries.versions.__getitem__, source.entries.axis.keys))
            return [digest(*versions[n : n + _BLOCK]) for n in range(0, len(versions), _BLOCK)]
    return []


def _reads_of(summary: Summary) -> list[Read]:
    return list(map(Read._make, summary.reads))


def _name(summary: Summary) -> tuple[str, str, int]:
    return summary.of, summary.lineage, summary.generation


def _is_valid(step: Step) -> bool:
    """Whether this run has decided the step, and it has a result that is up to date."""
    if step.status is StepStatus.CACHED:
        return bool(step.decision.cache_key) and not step.decision.cause
    return step.status is StepStatus.RAN


def _unsteady(steps: Iterable[Step]) -> Places:
    """Where consumers may not get the result that was current when the run began."""
    cached = StepStatus.CACHED
    return Places.of(
        [s.place for s in steps if s.status is not cached or s.result is not s.current]
    )


def _coarse(places: Places) -> Places:
    ranges = places.ranges
    return Places(range(ranges[0].start, ranges[-1].stop)) if len(ranges) > _MOST_RANGES else places


def _reached(link: Link, grid: Grid, changed: Places) -> Places:
    """The places whose keys take one of the input's at these places."""
    span, every = link.span, range(grid.length)
    if span is None or not changed:
        return grid.everything if changed else changed

    def reached(part: range) -> range:
        start = bisect_left(every, part.start + 1, key=lambda place: span(place).stop)
        return range(start, bisect_left(every, part.stop, key=lambda place: span(place).start))

    return Places(*map(reached, _coarse(changed).ranges))

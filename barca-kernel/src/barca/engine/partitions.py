"""Gives a partitioned node its keys and steps, unless it can be proved unchanged as a whole."""

from __future__ import annotations

import json
from math import prod
from typing import Any

from barca import keys, reads
from barca.digests import digest
from barca.engine.plan import CURRENT
from barca.engine.state import CACHED, USABLE, NodeRun, Step
from barca.engine.walk import Restart, Walk
from barca.errors import UsageError
from barca.jobs import FAILED, Outcome
from barca.model import ALIGNED, key_positions


class Partitions:
    def __init__(self, walk: Walk) -> None:
        self.walk = walk
        self.run = walk.run
        self._asked: dict[NodeRun, list[NodeRun]] = {}  # Who waits for each source's entries.
        self._unmatched: dict[str, list[set[str]]] = {}  # The selected keys that each node lacks.
        self._seals: dict[str, Any] | None = None

    def open(self, node: NodeRun) -> None:
        """Open the node, now or when a worker has found its keys."""
        sources = [
            edge[1]
            for edge in node.edges
            if any(s == edge[1].spec.id for _, _, s in node.spec.dimensions)
        ]
        for source in [*sources, *(edge[1] for edge in node.aligned)]:
            if not source.has_keys or (not source.spec.dimensions and source.status not in USABLE):
                self.walk.open_without_keys(node, source.only)
                return
        if not all(self._has_entries(node, s) for s in sources if not s.spec.dimensions):
            return
        if node.computed is None and any(k is None and not s for _, k, s in node.spec.dimensions):
            self._compute(node)
            return
        by_id = {source.spec.id: source for source in sources}
        node.axes = [self._axis(node, place, by_id) for place in range(len(node.spec.dimensions))]
        node.count = prod(map(len, node.axes))
        if not self._is_sealed(node):
            self._expand(node)
            self._join(node)
        self.walk.opened(node)

    def _compute(self, node: NodeRun) -> None:
        spec, journal = node.spec, self.run.journal
        of = spec.steady_keys and digest(spec.steady_keys, repr(spec.dimensions))

        def arrived(found: Any) -> None:
            if isinstance(found, UsageError):
                if not self.run.kernel.loader.tolerant:
                    raise found
                self._fail(
                    node,
                    Outcome(
                        status=FAILED, code=2, error=found.error, remediation=found.remediation
                    ),
                )
                return
            if of and not known:
                journal.put("keys", spec.id, [of, {n: keys.to_json(k) for n, k in found.items()}])
            node.computed = self.run.computed[spec.id] = found
            self.open(node)

        noted = of and journal.note("keys", spec.id)
        if known := noted and noted[0] == of:
            arrived({name: keys.from_json(found) for name, found in noted[1].items()})
        elif spec.id in self.run.computed:
            arrived(self.run.computed[spec.id])
        else:
            self.run.dispatcher.call(
                node, "barca.runtime.calls:computed_keys", (), arrived, self._fail
            )

    def _fail(self, node: NodeRun, outcome: Outcome) -> None:
        self.walk.open_without_keys(node, None, outcome)

    def _has_entries(self, node: NodeRun, source: NodeRun) -> bool:
        if source.entries:
            return True
        result = source.only.result
        assert result
        of = f"{result.digest} {result.content}"

        def arrived(found: dict[str, Any]) -> None:
            found_keys, versions = keys.from_json(found["keys"]), found["versions"]
            source.entries = (
                found_keys,
                None if versions is None else dict(zip(found_keys, versions, strict=True)),
            )
            if source in self._asked:
                self.run.journal.put("entries", source.spec.id, {**found, "of": of})
                for waiting in self._asked.pop(source):
                    self.open(waiting)

        def failed(_: NodeRun, outcome: Outcome) -> None:
            for waiting in self._asked.pop(source):
                self._fail(waiting, outcome)

        if source not in self._asked:
            known = self.run.journal.note("entries", source.spec.id)
            if known and known["of"] == of:
                arrived(known)
                return True
            call = "barca.runtime.calls:entries"
            self.run.dispatcher.call(source, call, (result.blob,), arrived, failed, source.only)
        self._asked.setdefault(source, []).append(node)
        return False

    def _axis(self, node: NodeRun, place: int, sources: dict[str, NodeRun]) -> Any:
        name, found, source_id = node.spec.dimensions[place]
        if source_id and (source := sources[source_id]).entries:
            found = source.entries[0]
        elif source_id:
            names = [other for other, _, _ in source.spec.dimensions]
            found = tuple(source.axes[names.index(name) if len(names) > 1 else 0])
        elif found is None and node.computed:
            found = node.computed[name]
        assert found is not None
        if wanted := self.run.plan.selection.get(name):
            chosen, missing = keys.select(found, wanted)
            inherited = bool(source_id and source.spec.dimensions and name in names)
            if inherited:  # Its source has been narrowed already.
                return found
            self._check_selection(name, missing, found)
            return chosen
        return found

    def _check_selection(self, name: str, missing: list[str], found: Any) -> None:
        """A name may be missing from one node, but not from all that have the dimension."""
        run = self.run
        self._unmatched.setdefault(name, []).append(set(missing))
        left = set.intersection(*self._unmatched[name])
        having = [
            spec
            for spec in map(run.graph.nodes.__getitem__, run.plan.modes)
            for other, _, source in spec.dimensions
            if other == name and not (source and run.graph.nodes[source].dimensions)
        ]
        if left and len(self._unmatched[name]) >= len(having):
            raise keys.no_such_key(name, min(left), found)

    def _is_sealed(self, node: NodeRun) -> bool:
        spec, run = node.spec, self.run
        simple = node.mode == CURRENT and not spec.sinks and spec.max_age is None
        if not simple or spec.id in run.plan.narrowed or not run.trusts_seals:
            return False
        if not all(upstream.status in USABLE for _, upstream, _ in node.edges):
            return False
        if self._seals is None:
            self._seals = run.journal.ledger.notes("seal")
        seal = self._seals.get(spec.id)
        if (
            not seal
            or seal["of"] != self._seal_of(node)
            or run.validity.first_broken(spec, seal["reads"])
        ):
            return False
        if any(r[0] == reads.WROTE and run.validity.has_readers(spec, r[1]) for r in seal["reads"]):
            return False
        node.sealed = seal["version"]
        return True

    def _seal_of(self, node: NodeRun) -> str:
        spec = node.spec
        variables = [self.run.probe.variable(name) for name in spec.env]
        versions = [upstream.version for _, upstream, _ in node.edges]
        return digest(
            spec.definition,
            str(spec.cutoff),
            repr(list(map(tuple, node.axes))),
            *variables,
            *versions,
        )

    def seal(self, node: NodeRun) -> None:
        """Note what all keys of a finished node depend on, so that the next run need not look at each."""
        results = [step.result for step in node.steps.values()]
        whole = node.mode == CURRENT and node.spec.id not in self.run.plan.narrowed
        # A result in a file is looked for key by key, since the file may be gone.
        if not whole or not all(result and result.data is not None for result in results):
            return
        if not all(upstream.status in USABLE for _, upstream, _ in node.edges):
            return
        texts = {result.reads for result in results if result and result.reads}
        found = {tuple(read[:3]): read for text in texts for read in json.loads(text)}
        if not any(read[0] == reads.WROTE and not read[3] for read in found.values()):
            seal = {
                "of": self._seal_of(node),
                "version": node.version,
                "reads": list(found.values()),
            }
            self.run.journal.changes.seals[node.spec.id] = seal

    def _expand(self, node: NodeRun) -> None:
        journal = self.run.journal
        combined = keys.combine([name for name, _, _ in node.spec.dimensions], node.axes)
        node.steps = {key: Step(node, key, values) for key, values in combined.items()}
        few = list(combined) if node.spec.id in self.run.plan.narrowed else None
        node.epoch = journal.epoch
        for head in journal.heads([node.spec.id], few):
            if step := node.steps.get(head.key):
                step.head = head

    def unseal(self, node: NodeRun) -> dict[str, Step]:
        """Its steps, which a sealed node has only if someone needs them."""
        if not node.steps and node.count:
            self._expand(node)
            for step in node.steps.values():
                step.status, step.result = CACHED, step.head
            versions = [node.version_of(s.head) for s in node.steps.values() if s.head]
            if digest(*node.steps, *versions) != node.sealed:  # Another run has moved a head.
                raise Restart
        return node.steps

    def _join(self, node: NodeRun) -> None:
        """Point each step at the matching step of each partitioned input."""
        names = [name for name, _, _ in node.spec.dimensions]
        for _, upstream, mode in node.edges:
            if mode != ALIGNED:
                continue
            theirs = [name for name, _, _ in upstream.spec.dimensions]
            places = key_positions(node.spec, upstream.spec) or []
            same = sorted(theirs) == sorted(names) and [names[p] for p in places] == theirs
            steps = self.walk.steps_of(upstream)
            for key, step in node.steps.items():
                wanted = key if same else keys.key_id(theirs, [step.values[p] for p in places])
                source = steps.get(wanted) or self._missing(upstream, wanted)
                step.sources = (*step.sources, source)
                if not source.status:
                    step.waiting += 1
                    source.followers = source.followers or []
                    source.followers.append(step)

    def _missing(self, upstream: NodeRun, key: str) -> Step:
        raise UsageError(
            f"{upstream.spec.label} has no key {keys.label(key)}, which a node below it needs",
            f"Give both the same keys, for example with partitions_from({upstream.spec.name}).",
        )

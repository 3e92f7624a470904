"""Calls a `batch=` function once for all keys of a batch, and gives each key an outcome of its own."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, date, datetime
from typing import TYPE_CHECKING, Any

from barca import Failed, keys, reads
from barca.errors import StepFailed
from barca.jobs import Argument, Failure, Form, Job, JobStatus, Outcome
from barca.records import Blob
from barca.values import type_name
from barca_builtin.runtime.hints import item_of
from barca_builtin.runtime.storing import Stored

if TYPE_CHECKING:
    from barca.keys import KeyValue
    from barca.model import NodeSpec
    from barca.plugins import Plugins
    from barca_builtin.runtime.steps import Steps

_NOTHING = Stored(Blob("", "", 0))  # The call as a whole has no value.


class BatchedCall:
    def __init__(self, steps: Steps, plugins: Plugins, jobs: Sequence[Job]) -> None:
        assert jobs[0].node
        self._steps, self._plugins, self._jobs, self._node = steps, plugins, jobs, jobs[0].node
        self._kind = plugins.kind(self._node.kind)
        self._keys = _CallKeys(self._node, jobs)
        self._values: dict[int, Any] = {}  # By a job's position, as are the following.
        self._stored: dict[int, Stored | Failure] = {}
        self._writes: dict[int, Outcome] = {}

    def run(self) -> Outcome:
        """The outcome of the call as a whole."""
        node, function = self._node, self._steps.function(self._node)

        def work() -> Stored:
            given = self._steps.inputs.load(node, function, self._jobs[0].arguments, self._input)
            for position, dimension in enumerate(node.dimensions):
                given[dimension.name] = [job.key[position] for job in self._jobs]
            self._store_each(self._steps.call(node, function, given))
            return _NOTHING

        started, whole = time.time(), self._steps.attempt(node, function, self._kind.cached, work)
        if (whole.writes or node.options.outputs) and self._kind.cached and not whole.failure:
            self._share_writes(whole, started)
        return whole

    def _input(self, first: Argument, annotation: Any) -> Any:
        """What differs from key to key comes as one table, or else as a dict by the call's keys."""
        inputs = self._steps.inputs
        if first.others is None:
            return inputs.argument(first, annotation)
        position = self._jobs[0].arguments.index(first)
        arguments = [job.arguments[position] for job in self._jobs]
        if (
            first.form is not Form.ITEM
            and (table := inputs.table(arguments, annotation)) is not None
        ):
            return table
        item = annotation and item_of(annotation)
        values = [inputs.argument(argument, item) for argument in arguments]
        return dict(zip(self._keys.listed, values, strict=True))

    def _store_each(self, returned: Any) -> None:
        last: tuple[Any, Stored] | None = None  # Keys with no rows all get the same table.
        for position, value in self._parts(returned):
            if isinstance(value, Failed):
                self._stored[position] = Failure(
                    f"BatchKeyFailed: {value.reason}".removesuffix(": ")
                )
                continue
            try:
                value = self._kind.result(value)
                if not last or value is not last[0]:
                    last = value, self._steps.storing.store(self._node, value, False)
                self._stored[position] = last[1]
            except StepFailed as error:
                self._stored[position] = Failure.of(error)
            if isinstance(returned, Mapping):  # The parts of a table are made one at a time.
                self._values[position] = value

    def _parts(self, returned: Any) -> Iterable[tuple[int, Any]]:
        if returned is None and self._kind.acts:
            return [(position, None) for position in range(len(self._jobs))]
        if isinstance(returned, Mapping):
            return self._keys.matched(returned.items())
        split = self._plugins.hook("barca_split_table")(value=returned, columns=self._keys.names)
        if split is None:
            columns = " and ".join(self._keys.names)
            raise StepFailed(
                f"the batched function returned a {type_name(returned)}",
                f"Return a dict of key to value, or a table with the column {columns}.",
            )
        return self._tables(split)

    def _tables(self, split: Iterable[tuple[Any, Any]]) -> Iterator[tuple[int, Any]]:
        """A key with no rows gets a table with none."""
        parts = iter(split)
        _, empty = next(parts)
        left = set(range(len(self._jobs)))
        for position, part in self._keys.matched(parts):
            left.discard(position)
            yield position, part
        yield from ((position, empty) for position in sorted(left))

    def _share_writes(self, whole: Outcome, started: float) -> None:
        from barca_builtin.runtime.batched_writes import share_out

        jobs = {n: self._jobs[n] for n, kept in self._stored.items() if isinstance(kept, Stored)}
        for position, own in share_out(
            whole.writes, jobs, self._values, self._steps.context
        ).items():
            its = whole._replace(writes=own)
            value = self._values.get(position, _NOTHING)
            self._writes[position] = self._steps.with_outputs(its, jobs[position], value, started)

    def outcomes(self, whole: Outcome) -> Iterator[Outcome]:
        """What the call has read counts for each of its keys."""
        elapsed, lost = whole.elapsed / len(self._jobs), whole.status is JobStatus.LOST
        for position, job in enumerate(self._jobs):
            own = whole._replace(ticket=job.ticket, elapsed=elapsed, blob=None)
            if position:
                own = own._replace(import_seconds=0.0)
            if lost and whole.failure and not _takes(job, whole.failure.digest):
                is_taken = any(_takes(other, whole.failure.digest) for other in self._jobs)
                yield Outcome(job.ticket, JobStatus.RETURNED) if is_taken else own
            elif whole.failure:
                yield own
            elif isinstance(stored := self._stored.get(position) or self._missing(job), Failure):
                tables = [write for write in own.writes if write.kind != reads.LEFT]
                yield own._replace(status=JobStatus.FAILED, failure=stored, writes=tables)
            else:
                writes = self._writes.get(position, own).writes
                yield own._replace(blob=stored.blob, content=stored.content, writes=writes)

    def _missing(self, job: Job) -> Failure:
        names = [dimension.name for dimension in self._node.dimensions]
        return Failure(
            f"the batch returned no result for {keys.label(keys.key_id(names, job.key))}",
            'Return a value for each key of the call, or barca.Failed("why").',
        )


def _takes(job: Job, digest: str) -> bool:
    return any(blob.digest == digest for argument in job.arguments for blob in argument.blobs)


class _CallKeys:
    """The keys as the function sees them: with several dimensions, tuples in the order of their names."""

    def __init__(self, node: NodeSpec, jobs: Sequence[Job]) -> None:
        declared = [dimension.name for dimension in node.dimensions]
        self.names = sorted(declared)
        order = list(map(declared.index, self.names))
        tuples = [tuple([job.key[position] for position in order]) for job in jobs]
        self.listed: list[KeyValue | tuple[KeyValue, ...]] = [
            key if len(key) > 1 else key[0] for key in tuples
        ]
        self._tuples = tuples
        self._exact = {tuple(map(keys.tagged, key)): n for n, key in enumerate(tuples)}
        self._alike: dict[tuple[str, ...], int] = {}

    def matched(self, items: Iterable[tuple[Any, Any]]) -> Iterator[tuple[int, Any]]:
        """Each value, with the position of the job that its key stands for."""
        seen = set()
        for written, value in items:
            key = written if isinstance(written, tuple) else (written,)
            if (position := self._position(key)) is None or position in seen:
                shown = ",".join(map(keys.text_of, key))
                problem = "is not one of its keys" if position is None else "it had given already"
                raise StepFailed(
                    f"the batch returned a result for {','.join(self.names)}={shown}, which {problem}",
                    "Return one result for each key of the call, and no other.",
                )
            seen.add(position)
            yield position, value

    def _position(self, key: tuple[Any, ...]) -> int | None:
        if all(type(part) in (str, int, date) for part in key):
            if (position := self._exact.get(tuple(map(keys.tagged, key)))) is not None:
                return position
        if not self._alike:
            for spell in (_spelling, keys.text_of):
                self._alike |= {tuple(map(spell, own)): n for n, own in enumerate(self._tuples)}
        return self._alike.get(tuple(map(_spelling, key)))


def _spelling(key: Any) -> str:
    """The same for `1` and `"1"`, for a date and its midnight, and for one moment in two zones."""
    if isinstance(key, datetime) and key == key:  # pandas has a time that is none.
        if key.tzinfo:
            return key.astimezone(UTC).isoformat()
        return key.isoformat().removesuffix("T00:00:00")
    return keys.text_of(key)

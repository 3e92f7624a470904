"""Brings one sink up to date with its node's results. The files themselves are a worker's job."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol

from barca.digests import digest
from barca.errors import BarcaError, StorageError
from barca.records import Blob
from barca.tuples import NamedTuple
from barca_builtin.sinks import notes
from barca_builtin.sinks.dataset import Dataset, Earlier
from barca_builtin.sinks.environments import Ownership
from barca_builtin.sinks.notes import Note
from barca_builtin.sinks.paths import Sink, is_url

if TYPE_CHECKING:
    from barca import Kernel
    from barca.keys import KeyValue


class Results(NamedTuple):
    """Where a node stands at the end of its steps. An unpartitioned node has the one key ""."""

    values: Mapping[str, Sequence[KeyValue]]  # Of each key in the run, by dimension.
    blobs: Mapping[str, Blob]  # Of those that have a result.
    is_whole: bool  # The run has all of the node's keys, so any other is gone.


class Order(NamedTuple):
    """What a worker needs in order to write one key."""

    blob: Blob
    dataset: str  # The location of the whole dataset, or "".
    extension: str
    options: dict[str, Any]
    before: Note | None
    is_current: bool  # There is nothing to do if the files are as `before` says.


class Changed(NamedTuple):
    """What a worker has done."""

    files: Mapping[str, str] = {}  # As in `Note`.
    content: str = ""
    set_aside: Sequence[str] = ()  # Copies of what it replaced, and had not written.
    left: Sequence[str] = ()  # Files that it would have removed, had nobody changed them.


class Host(Protocol):
    """All that a node's sinks need of the run that they are written in."""

    is_tick: bool  # A tick does not bring back a file that was taken away, nor ask about a URL.

    def is_read(self, path: str) -> bool:
        """Whether one of the node's consumers has read this file, or one in this folder."""

    def is_consumed(self, path: str) -> bool:
        """The same, for one that it has changed or removed."""

    def notes(self) -> Mapping[str, Note]:
        """The node's notes, by name."""

    def put_note(self, name: str, note: Note | None) -> None: ...

    def take_files(self, sink: Sink, files: Iterable[str]) -> None:
        """Raises `UsageError` if one of them is another sink's."""

    def call(
        self,
        function: str,
        arguments: Sequence[object],
        then: Callable[[Changed | None], None],
        key: str | None = None,
    ) -> None:
        """Have a worker call a function of `barca_builtin.sinks.export`, which may load the result of `key`.

        If it fails, the host reports that, and `then` gets None.
        """

    def fail(self, error: BarcaError) -> None: ...

    def warn(self, kind: str, message: str) -> None: ...


class Update:
    """In order: claim a dataset's folder, write each key, remove the keys that are gone, and `done`."""

    def __init__(
        self, kernel: Kernel, host: Host, sink: Sink, results: Results, done: Callable[[], None]
    ) -> None:
        self.host, self.sink, self.results, self.done = host, sink, results, done
        self.home = kernel.config.home
        self.ownership = Ownership(kernel, sink)
        self.location = self.ownership.location
        self.options = _with_defaults(sink)
        self.before = notes.by_key(sink, host.notes())
        self.gone = [key for key in self.before if results.is_whole and key not in results.values]
        kept = {
            key: note.target
            for key, note in self.before.items()
            if key in results.values or not results.is_whole
        }
        self.targets = sink.key_targets(results.values, kept) if results.blobs or self.gone else {}
        self.orders = {key: order for key in results.blobs if (order := self._order(key))}

    def start(self) -> None:
        if not self.results.values and self.gone:
            message = f"{self.sink.node.label} has no keys, so its sink {self.sink.target} stays"
            self.host.warn("sink_kept", f"{message} as it is")
        if not (self.results.values and self.targets and self._take()):
            self.done()
        elif self.sink.is_dataset and self._has_to_claim():
            self._call("claim", self.location, self.sink.env, self._earlier(), then=self._claimed)
        else:
            self._write()

    def _order(self, key: str) -> Order | None:
        """None if there is nothing to do."""
        blob, before = self.results.blobs[key], self.before.get(key)
        is_current = False
        if before and (before.target, before.of) == (self.targets[key], self._source(blob)):
            is_current = True
            if self._can_stay(before):
                return None
        dataset = self.location if self.sink.is_dataset else ""
        return Order(blob, dataset, self.sink.extension, self.options, before, is_current)

    def _source(self, blob: Blob) -> str:
        return digest(blob.digest, repr(sorted(self.options.items())))

    def _can_stay(self, note: Note) -> bool:
        """A URL is left to the worker, since asking about it takes fsspec."""
        if is_url(self.location):
            return self.host.is_tick
        start, place = self._locate(note.target), self.ownership.place
        stamps = [(place.stamp(start + name), then) for name, then in note.files.items()]
        if all(now == then for now, then in stamps):
            return True
        if not self.host.is_tick:
            return False
        is_only_taken_away = all(now in ("", then) for now, then in stamps)
        return self.host.is_consumed(start) or (is_only_taken_away and not self.host.is_read(start))

    def _locate(self, target: str) -> str:
        """A key's target differs from the sink's own only after the last folder of that."""
        return _folder_of(self.location) + target.removeprefix(_folder_of(self.sink.target))

    def _take(self) -> bool:
        try:
            if self.sink.dimensions and not self.sink.is_dataset:
                self.host.take_files(self.sink, map(self._locate, self.targets.values()))
            self.ownership.take()
        except BarcaError as error:
            self.host.fail(error)
        except OSError as error:
            problem = f"cannot put the sink {self.sink.target} on record: {error}"
            self.host.fail(StorageError(problem, f"Make {self.home} writable."))
        else:
            return True
        return False

    def _has_to_claim(self) -> bool:
        if is_url(self.location) or self.host.is_tick:
            return bool(self.orders or self.gone)
        return not Dataset(self.ownership.place, self.location).belongs_to(self.sink.env)

    def _earlier(self) -> Earlier:
        stamps = {
            note.target.removeprefix(self.sink.target) + name: stamp
            for note in self.before.values()
            for name, stamp in note.files.items()
        }
        return Earlier(stamps, self._key_folders())

    def _key_folders(self) -> list[str]:
        return [target.removeprefix(self.sink.target) for target in self.targets.values()]

    def _claimed(self, changed: Changed | None) -> None:
        self._write() if changed else self.done()

    def _write(self) -> None:
        one_ended = after(len(self.orders), self._tidy)

        def written(key: str, changed: Changed | None) -> None:
            if changed:
                source = self._source(self.results.blobs[key])
                note = Note(self.targets[key], source, dict(changed.files), changed.content)
                if note != self.before.get(key):
                    self.host.put_note(notes.name(self.sink, key), note)
            one_ended()

        for key, order in self.orders.items():
            target = self._locate(self.targets[key])
            self._call("export", target, order, then=partial(written, key), key=key)

    def _tidy(self) -> None:
        """Remove what was written for keys that the node no longer has."""

        def forget(keys: list[str], then: Callable[[], None], changed: Changed | None) -> None:
            for key in keys if changed else ():
                self.host.put_note(notes.name(self.sink, key), None)
            then()

        if not self.sink.is_dataset:
            one_ended, taken = after(len(self.gone), self.done), set(self.targets.values())
            for key in self.gone:
                note, then = self.before[key], partial(forget, [key], one_ended)
                if note.target in taken:  # It is another key's file now.
                    then(Changed())
                else:
                    self._call("remove", self._locate(note.target), note, then=then)
        elif self.results.is_whole and (self.gone or (self.orders and self.sink.dimensions)):
            then = partial(forget, self.gone, self.done)
            self._call("prune", self.location, self._key_folders(), then=then)
        else:
            self.done()

    def _call(
        self,
        function: str,
        location: str,
        *arguments: object,
        then: Callable[[Changed | None], None],
        key: str | None = None,
    ) -> None:
        def ended(changed: Changed | None) -> None:
            for copy in changed.set_aside if changed else ():
                message = "replaced a file that Barca did not write, or that was edited"
                self.host.warn("sink_displaced", f"{self.sink.target} {message}; a copy is {copy}")
            for path in changed.left if changed else ():
                self.host.warn("sink_left", f"{path} is out of date, but was changed, so it stays")
            then(changed)

        self.host.call(function, (location, self.home, *arguments), ended, key)


def after(count: int, then: Callable[[], None]) -> Callable[[], None]:
    """A function whose `count`th call calls `then`. With a count of 0, that is called at once."""

    def one_ended() -> None:
        nonlocal count
        count -= 1
        if not count:
            then()

    if not count:
        then()
    return one_ended


def _folder_of(path: str) -> str:
    return path[: path.rfind("/") + 1]


def _with_defaults(sink: Sink) -> dict[str, Any]:
    """People open a CSV file in a spreadsheet, whereas programs read a dataset."""
    is_csv_file = not sink.is_dataset and sink.options.get("serializer", sink.extension) == "csv"
    return {"escape_formulas": True, **sink.options} if is_csv_file else dict(sink.options)

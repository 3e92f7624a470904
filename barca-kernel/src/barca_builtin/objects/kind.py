"""The kind of read. Its name is a `Question`, and its detail a `Detail`."""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from barca import reads
from barca.observe import untracked
from barca.reads import World
from barca.records import Read
from barca.tuples import NamedTuple
from barca_builtin.objects.checking import Checker, Unreachable
from barca_builtin.objects.questions import About, Question, Versions, is_among
from barca_builtin.objects.stores import Store

if TYPE_CHECKING:
    from barca.model import NodeSpec


class Detail(NamedTuple):
    store: Store
    own: Sequence[str] = ()  # What the step wrote, which a listing leaves out.
    found: Versions = {}  # What a listing found. A result keeps only the fingerprint.

    @classmethod
    def of(cls, read: Read) -> Detail:
        detail: Any = read.detail
        return cls(Store(*detail[0]), *detail[1:])

    def flat(self) -> Any:
        return [list(self.store), *self[1:]]


class _Session:
    def __init__(self, world: World) -> None:
        self.epoch = world.epoch
        self.checkers: dict[str, Checker] = {}
        self.stores: dict[str, Store] = {}  # As they are kept, by how they were reported.
        self.written: tuple[Sequence[Read], list[str]] = (), []


_sessions: WeakKeyDictionary[World, _Session] = WeakKeyDictionary()


def _session(world: World) -> _Session:
    session = _sessions.get(world) or _sessions.setdefault(world, _Session(world))
    if session.epoch != world.epoch:
        session.epoch = world.epoch
        for checker in session.checkers.values():
            checker.forget()
    return session


def _fingerprint(world: World, question: Question, detail: Detail) -> str:
    checkers, key = _session(world).checkers, json.dumps([question.protocol, detail.store])
    with untracked():
        if key not in checkers:
            checkers[key] = Checker(question.protocol, detail.store.options(world))
        return question.fingerprint(checkers[key].answer(question), detail.own)


def holds(world: World, read: Read) -> bool:
    question = Question.named(read.name)
    try:
        return question.about is About.WRITTEN or (
            _fingerprint(world, question, Detail.of(read)) == read.fingerprint
        )
    except Unreachable as why:
        bucket = f"{question.protocol}://{question.path.partition('/')[0]}"
        message = (
            f"{bucket} cannot be reached ({why}), so results that read it are served unchecked"
        )
        world.warn(bucket, message)
        return True


def kept(world: World, read: Read, node: NodeSpec, found: Sequence[Read]) -> Read | None:
    """What the step has itself written counts as it left it."""
    question, seen, session = Question.named(read.name), Detail.of(read), _session(world)
    if question.about is About.WRITTEN:
        return None
    if session.written[0] is not found:
        others = (Question.named(other.name) for other in found if other.kind == read.kind)
        session.written = found, sorted({q.path for q in others if q.about is About.WRITTEN})
        session.stores.clear()
    if (key := json.dumps(seen.store)) not in session.stores:
        session.stores[key] = _with_its_files(world, seen.store, found)
    detail, fingerprint, written = Detail(session.stores[key]), read.fingerprint, session.written[1]
    if question.is_listing and written:
        start = question.path.partition("*")[0].rpartition("/")[0]
        near = [p for p in written if p.startswith(start) or start.startswith(p)]
        detail, fingerprint = detail._replace(own=near), question.fingerprint(seen.found, near)
    elif is_among(question.path, written, is_folder=True):
        with suppress(Unreachable):
            fingerprint = _fingerprint(world, question, detail)
    return Read(read.kind, read.name, fingerprint, detail.flat())


def _with_its_files(world: World, store: Store, found: Sequence[Read]) -> Store:
    store, files = store.without_inherited(world.environ), world.files
    opened = [read.name for read in found if read.kind in (reads.FILE, reads.ENV_FILE)]
    holding = store.found_in(map(files.path, dict.fromkeys([*store.files, *opened])))
    return store._replace(files=list(map(files.name, holding)))

"""Asks a store whether results' objects are as they were, with as few requests as it can."""

from __future__ import annotations

import asyncio
import posixpath
import time
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from barca.reads import ABSENT
from barca_builtin.objects.questions import FOLDER, Question, Versions, versions_of

T = TypeVar("T")
_FIRST_CONTACT = 15  # Seconds, after which a store counts as out of reach.
_ONE_BY_ONE = 2  # So many objects of a bucket are asked about before a listing is tried.
_LEAST_PATIENCE = 3  # Seconds for that listing.


class Unreachable(Exception):
    pass


def file_system(protocol: str, options: dict[str, Any]) -> Any:
    """One that remembers nothing, and soon gives up."""
    import fsspec

    if protocol == "s3":
        options = {**options, "config_kwargs": {**options.get("config_kwargs", {})}}
        options["config_kwargs"]["retries"] = {"max_attempts": 1}
    files = fsspec.filesystem(
        protocol, **options, use_listings_cache=False, skip_instance_cache=True
    )
    files.retries = 2
    return files


class _Bucket:
    def __init__(self) -> None:
        self.asked: list[str] = []
        self.seconds = 0.0  # Spent on those, one by one.
        self.next_try = _ONE_BY_ONE
        self.listed: list[str] = []  # The folders whose whole trees are known.
        self.versions: dict[str, str] = {}

    def covers(self, path: str) -> bool:
        return path.startswith(tuple(self.listed))


class Checker:
    """Of one store, for one run."""

    def __init__(self, protocol: str, options: dict[str, Any]) -> None:
        self._protocol, self._options = protocol, options
        self._files: Any = None
        self._has_answered = False
        self._problem = ""
        self._answers: dict[tuple[str, bool], Versions] = {}
        self._buckets: dict[str, _Bucket] = {}

    def forget(self) -> None:
        self._answers.clear()
        self._buckets.clear()

    def answer(self, question: Question) -> Versions:
        """Raises `Unreachable`. A store that has not answered once is not asked again."""
        if self._problem:
            raise Unreachable(self._problem)
        if (key := (question.path, question.is_listing)) not in self._answers:
            try:
                self._answers[key] = self._ask(question)
            except Exception as error:
                # Its text may quote a signed request.
                problem = "no answer" if isinstance(error, TimeoutError) else type(error).__name__
                if not self._has_answered and not isinstance(error, PermissionError):
                    self._problem = problem
                raise Unreachable(problem) from error
        return self._answers[key]

    def _run(self, request: Callable[[Any], Awaitable[T]], patience: float | None) -> T:
        from fsspec.asyn import sync

        self._files = self._files or file_system(self._protocol, self._options)
        return sync(self._files.loop, lambda: asyncio.wait_for(request(self._files), patience))  # type: ignore[no-any-return]

    def _ask(self, question: Question) -> Versions:
        name = question.path.partition("/")[0]
        bucket = self._buckets.setdefault(name, _Bucket())
        if not question.is_listing:
            if not bucket.covers(question.path):
                bucket.asked.append(question.path)
                if len(bucket.asked) > bucket.next_try:
                    self._list_in_bulk(bucket)
            if bucket.covers(question.path):
                return {question.path: bucket.versions.get(question.path, ABSENT)}
        started = time.monotonic()
        # A listing may be long, so it gets more time.
        patience = (
            None if self._has_answered else _FIRST_CONTACT * (8 if question.is_listing else 1)
        )
        found = self._run(question.answer, patience)
        self._has_answered = True
        bucket.seconds += time.monotonic() - started
        return found

    def _list_in_bulk(self, bucket: _Bucket) -> None:
        """The folder around those asked so far may be vast, so it gets no more time than they took."""
        folder = posixpath.commonpath(list(map(posixpath.dirname, bucket.asked)))
        try:
            patience = max(_LEAST_PATIENCE, bucket.seconds)
            found = self._run(lambda files: files._find(folder, detail=True), patience)
        except Exception:  # Also where objects may be read and not listed.
            bucket.next_try *= 8
            return
        bucket.listed.append(folder + "/")
        for path, version in versions_of(found.values()).items():
            bucket.versions[path] = version
            while len(path := posixpath.dirname(path)) > len(folder):
                bucket.versions.setdefault(path, FOLDER)

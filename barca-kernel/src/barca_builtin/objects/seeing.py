"""Makes s3fs, gcsfs and adlfs report what a step asks of them, and tracks URLs for native readers.

Each answer is taken before the step's own call, so a change between the two causes a rerun.
"""

from __future__ import annotations

import inspect
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import wraps
from glob import has_magic
from types import ModuleType
from typing import Any
from urllib.parse import urlsplit

from barca import observe, reads
from barca.records import Read
from barca_builtin.objects.kind import Detail
from barca_builtin.objects.questions import FOLDER, About, Question, Versions, version_of
from barca_builtin.objects.stores import PROTOCOLS, VARIABLES, Store

# The file system and the open file that each library has.
_CLASSES = {
    "s3fs": ("S3FileSystem", "core.S3File"),
    "gcsfs": ("GCSFileSystem", "core.GCSFile"),
    "adlfs": ("AzureBlobFileSystem", "spec.AzureBlobFile"),
}
# What each method asks of its first argument, and what is added to that to make a pattern.
_ASKING = {
    **dict.fromkeys(("cat_file", "get_file", "info", "size", "modified"), (About.VERSION, "")),
    **dict.fromkeys(("checksum", "metadata", "cp_file", "mv_file"), (About.VERSION, "")),
    **dict.fromkeys(("exists", "isdir", "isfile"), (About.EXISTENCE, "")),
    "ls": (About.NAMES, "/*"),
    "find": (About.NAMES, "/**"),
    "glob": (About.NAMES, ""),
}
# Which argument each method writes.
_WRITING = {
    "pipe_file": 0,
    "touch": 0,
    "rm_file": 0,
    "rm": 0,
    "put_file": 1,
    "cp_file": 1,
    "mv_file": 1,
}
_PATH_NAMES = ("path", "rpath", "path1")
_SILENT = ("__init__", "mkdir", "makedirs", "makedir", "rmdir")
_SILENT_IN_FILES = ("_fetch_range", "_initiate_upload", "_upload_chunk", "commit", "discard")


def _is_watching() -> bool:
    return bool(observe.observer and not observe.paused.get())


def _protocol_of(files: Any) -> str:
    names = files.protocol  # fsspec allows one name or several.
    return PROTOCOLS[names if isinstance(names, str) else names[0]]


class _Asker:
    """One file system, as the step has set it up."""

    def __init__(self, files: Any) -> None:
        self.files, self.protocol = files, _protocol_of(files)
        with observe.untracked():
            named = inspect.signature(type(files).__init__).bind_partial(files, *files.storage_args)
            options = {**named.arguments, **files.storage_options}
            store = Store.of(self.protocol, options, os.environ)
            self.store = store._replace(files=store.found_in(_project_files()))

    @classmethod
    def of(cls, files: Any) -> _Asker:
        for name in VARIABLES[_protocol_of(files)]:
            observe.read(reads.LOOKUP, name)
        if "_barca_asker" not in vars(files):
            vars(files)["_barca_asker"] = cls(files)
        return vars(files)["_barca_asker"]  # type: ignore[no-any-return]

    def question(self, path: Any, about: About, ending: str = "") -> Question:
        path = self.files._strip_protocol(path).rstrip("/") + ending
        return Question(self.protocol, path, about, self.store.endpoint)

    def report(self, question: Question, found: Versions) -> None:
        detail = Detail(self.store, [], dict(found) if question.is_listing else {})
        observe.saw(Read(reads.OBJECT, question.name, question.fingerprint(found), detail.flat()))

    async def ask(self, question: Question) -> Versions | None:
        """None if it got no answer. The step then makes a snapshot of the store, if it gets one."""
        try:
            with observe.untracked():
                found = await question.answer(self.files)
        except Exception:
            observe.read(reads.HOST, f"{self.protocol}://{question.path.partition('/')[0]}")
            return None
        self.report(question, found)
        return found

    def ask_and_wait(self, question: Question) -> Versions | None:
        from fsspec.asyn import sync

        return sync(self.files.loop, self.ask, question)  # type: ignore[no-any-return]

    def wrote(self, paths: Any) -> None:
        for path in paths if isinstance(paths, list | tuple) else [paths]:
            self.report(self.question(path, About.WRITTEN), {})


def _project_files() -> Iterator[str]:
    here = os.path.join(os.getcwd(), "")
    yield here + ".env"
    for module in list(sys.modules.values()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if isinstance(file, str) and file.startswith(here) and "-packages/" not in file:
            yield file


def _questions(files: Any, method: Any, name: str, arguments: Any, options: Any) -> list[Question]:
    """Report what a call writes, and return what it asks."""
    if name in _SILENT:
        return []
    asker, written = _Asker.of(files), _WRITING.get(name)
    if written is not None:
        keyword = "path2" if "path2" in options else "rpath" if written else "path"
        asker.wrote(arguments[written] if arguments[written:] else options.get(keyword, []))
    path = arguments[0] if arguments else next(filter(None, map(options.get, _PATH_NAMES)), None)
    if name not in _ASKING or not path:
        return []
    about, ending = _ASKING[name]
    if about is About.NAMES:
        default = inspect.signature(method).parameters.get("detail")
        by_place = arguments[1:2] if name == "ls" else ()
        has_details = options.get(
            "detail", by_place[0] if by_place else default and default.default
        )
        about = About.VERSIONS if has_details else about
    return [asker.question(path, about, ending)]


def _watched(method: Any, name: str) -> Any:
    """The calls that it makes in turn do not count, and neither do its connections."""

    async def call_async(files: Any, *arguments: Any, **options: Any) -> Any:
        if not _is_watching():
            return await method(files, *arguments, **options)
        for question in _questions(files, method, name, arguments, options):
            await _Asker.of(files).ask(question)
        if name == "put_file":
            observe.read_path(reads.FILE, arguments[0] if arguments else options["lpath"])
        with observe.untracked():
            return await method(files, *arguments, **options)

    def call(files: Any, *arguments: Any, **options: Any) -> Any:
        if not _is_watching():
            return method(files, *arguments, **options)
        for question in _questions(files, method, name, arguments, options):
            _Asker.of(files).ask_and_wait(question)
        if name == "put_file":
            observe.read_path(reads.FILE, arguments[0] if arguments else options["lpath"])
        with observe.untracked():
            return method(files, *arguments, **options)

    return wraps(method)(call_async if inspect.iscoroutinefunction(method) else call)


def _opening(method: Any) -> Any:
    def report(files: Any, path: Any, mode: str) -> Question | None:
        asker = _Asker.of(files)
        if mode.strip("bt") != "r":
            asker.wrote(path)
        return None if {*mode} & {*"wx"} else asker.question(path, About.VERSION)

    async def open_async(files: Any, path: Any, mode: str = "rb", **options: Any) -> Any:
        if _is_watching() and (question := report(files, path, mode)):
            await _Asker.of(files).ask(question)
        return await method(files, path, mode, **options)

    def open(files: Any, path: Any, mode: str = "rb", *arguments: Any, **options: Any) -> Any:
        if not _is_watching():
            return method(files, path, mode, *arguments, **options)
        question, found = report(files, path, mode), {}
        try:
            with observe.untracked():
                file = method(files, path, mode, *arguments, **options)
                if question:  # An open file has asked already.
                    with suppress(FileNotFoundError):
                        found = {question.path: version_of(file.details)}
            return file
        finally:
            if question:
                _Asker.of(files).report(question, found)

    return wraps(method)(open_async if inspect.iscoroutinefunction(method) else open)


def _replace(owner: type, name: str, wrap: Callable[[Any], Any]) -> None:
    """fsspec gives each instance a method without the underscore, unless the class has its own."""
    from fsspec import AbstractFileSystem

    method = getattr(owner, name, None)
    if inspect.isfunction(method) and method is not vars(AbstractFileSystem).get(name):
        setattr(owner, name, wrap(method))


def adapt(library: ModuleType) -> None:
    from operator import attrgetter

    files, file = attrgetter(*_CLASSES[library.__name__])(library)
    for name in {*_ASKING, *_WRITING, *_SILENT}:
        for spelling in name, f"_{name}":
            _replace(files, spelling, lambda method, name=name: _watched(method, name))  # type: ignore[misc]
    for name in "_open", "open_async":
        _replace(files, name, _opening)
    for name in _SILENT_IN_FILES:
        _replace(file, name, lambda method: _watched(method, "__init__"))
    files.clear_instance_cache()  # Those have the methods as they were.


def track(url: str, options: Mapping[str, Any]) -> None:
    """An object, a folder with all that is in it, or a glob pattern."""
    scheme, _, rest = url.partition("://")
    try:
        with observe.untracked():
            from fsspec import url_to_fs

            files, path = url_to_fs(f"{PROTOCOLS[scheme]}://{rest}", **options)
    except (KeyError, ImportError, ValueError):  # There is no way to check it.
        return observe.read(reads.HOST, f"{scheme}://{urlsplit(url).hostname}")
    asker = _Asker.of(files)
    question = asker.question(path, About.VERSIONS if has_magic(path) else About.VERSION)
    if (found := asker.ask_and_wait(question)) and found.get(question.path) == FOLDER:
        found = asker.ask_and_wait(asker.question(path, About.VERSIONS, "/**"))
    # If nothing is there, the native reader may have another store in mind.
    if found:
        address = urlsplit(asker.store.public.get("endpoint_url", "https:"))
        port = address.port or (80 if address.scheme == "http" else 443)
        observe.saw(Read(reads.ENDPOINT, str(port), "", port))
    return None

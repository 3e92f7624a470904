"""`barca doctor`: checks a project, its plugins and its store. It runs no step and mends nothing."""

from __future__ import annotations

import json
import os
import platform
import shutil
import sys
import tempfile
from argparse import ArgumentParser
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

import barca
from barca import Kernel, console, keys
from barca.config import FILE
from barca.digests import digest_bytes, digest_file
from barca.errors import BarcaError, StorageError
from barca.maintenance import ResultId, turn
from barca.plugins import LazyCommand
from barca.runs import Request
from barca_cli.maintenance.access import digest_in, files_of

if TYPE_CHECKING:
    from barca.records import Json
    from barca_views import Document


def diagnose(kernel: Kernel, paths: Sequence[str] = ()) -> Document:
    areas: dict[str, Callable[[Kernel], Iterator[Document]]] = {
        "configuration": _settings,
        "plugins": _plugins,
        "plugin_checks": _checks_of_plugins,
        "discovery": lambda kernel: _sources(kernel, paths),
        "local_cache": _folder,
        "metadata": _ledger,
        "store:artifacts": _artifacts,
    }
    checks: list[Document] = []
    for name, area in areas.items():
        try:
            for check in area(kernel):
                checks.append(check)
        except Exception as error:
            checks.append(_failed(name, error))
    return {"ok": all(check["ok"] for check in checks), "checks": checks}


def _check(name: str, detail: str, ok: bool = True, /, **data: Json) -> Document:
    return {"name": name, "ok": ok, "detail": detail, "data": data}


def _failed(name: str, error: Exception) -> Document:
    if isinstance(error, BarcaError):
        return _check(name, error.error, False, remediation=error.remediation)
    return _check(name, f"{type(error).__name__}: {error}", False)


def _settings(kernel: Kernel) -> Iterator[Document]:
    config = kernel.config
    found = os.path.isfile(os.path.join(config.root, FILE))
    source = FILE if found else "current folder"
    yield _check("project_root", f"{config.root} ({source})", path=config.root, source=source)
    yield _check("configuration", f"{FILE} is valid" if found else f"no {FILE}", found=found)
    yield _check("environment", config.env, name=config.env)
    version = platform.python_version()
    about = dict(barca_version=barca.__version__, executable=sys.executable, version=version)
    yield _check("python", f"{sys.executable} ({version})", **about)
    room = f"{config.pool_size} workers, for a total weight of {config.capacity}"
    yield _check("capacity", room, capacity=config.capacity, pool_size=config.pool_size)


def _plugins(kernel: Kernel) -> Iterator[Document]:
    """Plugins load lazily, so one may have been broken since it was last needed."""
    plugins = kernel.plugins
    for entry in plugins.entries:
        try:
            for hook, names in entry.hooks.items():
                plugins.hook(hook)
                for name in names:
                    if isinstance(part := plugins.named(hook, name), LazyCommand):
                        part.configure(ArgumentParser())
        except Exception as error:
            yield _failed(f"plugin:{entry.name}", error)
    names = [entry.name for entry in plugins.entries]
    yield _check("plugins", ", ".join(names), names=names)
    plugins.require("barca_executors", kernel.config.executor)


def _checks_of_plugins(kernel: Kernel) -> Iterator[Document]:
    for checks in kernel.plugins.hook("barca_diagnose")(kernel=kernel):
        yield from map(dict, checks)


def _sources(kernel: Kernel, paths: Sequence[str]) -> Iterator[Document]:
    """Through a kernel that has no store and no cache, and goes on past a broken file."""
    config = kernel.config
    reader = Kernel(
        config,
        plugins=kernel.plugins,
        store=config.scratch_store,
        executor=kernel.executor,
        tolerant=True,
    )
    graph = reader.graph(paths)
    files, errors = graph.origin.files, graph.origin.errors
    broken = {error.get("file", "") for error in errors}
    yield _check("discovery", f"{len(graph.nodes)} nodes in {len(files)} files", files=files)
    counts = Counter(node.file for node in graph.nodes.values())
    for file in files:
        if file not in broken:
            yield _check(f"source:{file}", f"{counts[file]} nodes", file=file, nodes=counts[file])
    for error in errors:
        place, remedy = error.get("file", ""), error["remediation"]
        yield _check(f"source:{place}", str(error["error"]), False, file=place, remediation=remedy)
    if graph.nodes:  # Plugins refuse a plan that could not run, such as one whose sinks overlap.
        reader.prepare(Request(graph=graph, refresh_all=True, dry_run=True))


def _folder(kernel: Kernel) -> Iterator[Document]:
    folder = kernel.config.state
    if os.path.isdir(folder):  # Staging makes a folder, and an unused project is to stay as it is.
        _try_to_write(lambda: os.path.dirname(kernel.artifacts.stage()), "the artifact store")
    while not os.path.exists(folder):
        folder = os.path.dirname(folder)
    _try_to_write(lambda: folder, folder)
    total, _, free = shutil.disk_usage(folder)
    detail = f"{folder} is writable, with {console.size(free)} free"
    yield _check("local_cache", detail, available_bytes=free, filesystem_bytes=total)


def _try_to_write(folder: Callable[[], str], place: str) -> None:
    try:
        with tempfile.TemporaryFile(dir=(place := folder())) as probe:
            probe.write(bytes(4096))
    except OSError as error:
        raise StorageError(
            f"cannot write in {place}: {error.strerror}",
            "Free some space (`barca gc` can), or make the folder writable.",
        ) from error


def _ledger(kernel: Kernel) -> Iterator[Document]:
    ledger = kernel.reader
    ledger.check()
    with ledger.contents() as contents:
        garbled = sum(not _is_json(entry.json) for entry in contents.state)
        dangling = {*contents.current, *contents.pins}
        for result in contents.results:
            dangling.discard(ResultId.of(result))
            texts = result.reads_json, result.writes_json, result.params_json
            garbled += not all(_is_json(text) for text in texts if text)
    if garbled:
        raise StorageError(
            f"the ledger is damaged: {garbled} of its records are garbled",
            "Put a backup in its place with `barca restore`.",
        )
    if dangling:
        raise StorageError(
            f"the ledger has lost the current results of {len(dangling)} steps",
            "`barca get` computes them again, and `barca restore` brings back a backup.",
        )
    runs = ledger.count_runs()
    detail = f"the {kernel.config.store} ledger is whole, with {runs} runs"
    yield _check("metadata", detail, runs=runs)


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, TypeError):
        return False
    return True


def _artifacts(kernel: Kernel) -> Iterator[Document]:
    ledger, count = kernel.reader, 0
    faults: list[Document] = []
    files: list[Document] = []
    with turn(ledger):  # Or gc would make files go missing.
        with ledger.contents() as contents:
            served = {*contents.current, *contents.pins}
            for result in contents.results:
                count += 1
                step, data = keys.step_name(result.node, result.key), result.blob.data
                about = {"node": step, "current": ResultId.of(result) in served}
                files += [{**about, "artifact": name} for name in files_of(result)]
                is_whole = isinstance(data, bytes) and digest_bytes(data) == result.blob.digest
                if data is not None and not is_whole:
                    faults.append({**about, "artifact": None, "problem": "damaged"})
        problems = {name: _problem(kernel, name) for name in {file["artifact"] for file in files}}
    faults += [{**f, "problem": problem} for f in files if (problem := problems[f["artifact"]])]
    current = [fault for fault in faults if fault["current"]]
    # An old result's file may be gone because a run found it damaged, and has done without it.
    if bad := current or [fault for fault in faults if fault["problem"] != "missing"]:
        named = ", ".join(f"{fault['node']} is {fault['problem']}" for fault in bad[:5])
        remedy = (
            "Compute each again with `barca get NODE --refresh NODE`, or use `barca restore`."
            if current
            else "None of them is current, so `barca gc` removes them."
        )
        detail = f"{len(bad)} of {count} results cannot be read: {named}"
        yield _check("store:artifacts", detail, False, damaged=faults, remediation=remedy)
    else:
        detail = f"{count - len(faults)} results match their digests"
        yield _check("store:artifacts", detail, damaged=faults)


def _problem(kernel: Kernel, name: str) -> str:
    try:
        return "" if digest_file(kernel.artifacts.fetch(name)) == digest_in(name) else "damaged"
    except FileNotFoundError:
        return "missing"
    except OSError as error:
        return f"unreadable ({error.strerror})"

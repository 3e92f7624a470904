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
from itertools import chain
from typing import TYPE_CHECKING, Any

import barca
from barca import console, keys
from barca.cache import Cache
from barca.config import FILE
from barca.digests import digest_bytes, digest_file
from barca.errors import BarcaError, StorageError
from barca.index.loader import Loader
from barca.maintenance.access import pages, turn
from barca.plugins import REGISTRIES, LazyCommand
from barca.records import artifact_name
from barca.sinks.paths import refuse_overlaps, sinks_of
from barca.storage.ledger import SqlLedger

if TYPE_CHECKING:
    from barca.kernel import Kernel

Json = dict[str, Any]
_RESULTS = """
    SELECT r.node, r.key, h.uid IS NOT NULL, r.format, r.digest, r.size, r.data
    FROM results r LEFT JOIN heads h
        ON h.node = r.node AND h.key = r.key AND h.run_hash = r.run_hash AND h.uid = r.uid"""
_JSON = "SELECT value FROM notes UNION ALL SELECT reads FROM results WHERE reads <> ''"
_DANGLING = """
    SELECT count(*) FROM heads h WHERE NOT EXISTS (
        SELECT 1 FROM results r WHERE r.node = h.node AND r.run_hash = h.run_hash AND r.uid = h.uid)"""


def diagnose(kernel: Kernel, paths: Sequence[str] = ()) -> Json:
    areas: dict[str, Callable[[Kernel], Iterator[Json]]] = {
        "configuration": _settings,
        "plugins": _plugins,
        "discovery": lambda kernel: _sources(kernel, paths),
        "local_cache": _folder,
        "metadata": _ledger,
        "store:artifacts": _artifacts,
    }
    checks: list[Json] = []
    for name, area in areas.items():
        try:
            for check in area(kernel):
                checks.append(check)
        except Exception as error:
            checks.append(_failed(name, error))
    return {"ok": all(check["ok"] for check in checks), "checks": checks}


def _check(name: str, detail: str, ok: bool = True, /, **data: Any) -> Json:
    return {"name": name, "ok": ok, "detail": detail, "data": data}


def _failed(name: str, error: Exception) -> Json:
    if isinstance(error, BarcaError):
        return _check(name, error.error, False, remediation=error.remediation)
    return _check(name, f"{type(error).__name__}: {error}", False)


def _settings(kernel: Kernel) -> Iterator[Json]:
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


def _plugins(kernel: Kernel) -> Iterator[Json]:
    """Plugins load lazily, so one may have been broken since it was last needed."""
    plugins = kernel.plugins
    for entry in plugins.table:
        try:
            for hook, names in entry["hooks"].items():
                plugins.hook(hook)
                for name in names if hook in REGISTRIES else ():
                    if isinstance(part := plugins.named(hook, name), LazyCommand):
                        part.configure(ArgumentParser())
        except Exception as error:
            yield _failed(f"plugin:{entry['name']}", error)
    names = [entry["name"] for entry in plugins.table]
    yield _check("plugins", ", ".join(names), names=names)
    plugins.require("barca_executors", kernel.config.executor)


def _sources(kernel: Kernel, paths: Sequence[str]) -> Iterator[Json]:
    graph = Loader(kernel, Cache(None), tolerant=True).load([kernel.absolute(p) for p in paths])
    broken = {error.get("file", "") for error in graph.errors}
    found = f"{len(graph.nodes)} nodes in {len(graph.files)} files"
    yield _check("discovery", found, files=graph.files)
    counts = Counter(node.file for node in graph.nodes.values())
    for file in graph.files:
        if file not in broken:
            yield _check(f"source:{file}", f"{counts[file]} nodes", file=file, nodes=counts[file])
    for error in graph.errors:
        file, remedy = error.get("file", ""), error["remediation"]
        yield _check(f"source:{file}", error["error"], False, file=file, remediation=remedy)
    root, env = kernel.config.root, kernel.config.env
    sinks = [sink for node in graph.nodes.values() for sink in sinks_of(node, root, env)]
    refuse_overlaps(sinks, graph.nodes)


def _folder(kernel: Kernel) -> Iterator[Json]:
    state = kernel.config.state
    for folder in (getattr(kernel.artifacts, "folder", state), state):
        while not os.path.exists(folder):
            folder = os.path.dirname(folder)
        try:
            with tempfile.TemporaryFile(dir=folder) as probe:
                probe.write(bytes(4096))
        except OSError as error:
            raise StorageError(
                f"cannot write in {folder}: {error.strerror}",
                "Free some space (`barca gc` can), or make the folder writable.",
            ) from error
    total, _, free = shutil.disk_usage(folder)
    detail = f"{folder} is writable, with {console.size(free)} free"
    yield _check("local_cache", detail, available_bytes=free, filesystem_bytes=total)


def _ledger(kernel: Kernel) -> Iterator[Json]:
    ledger = kernel.reader
    if isinstance(ledger, SqlLedger):
        ledger.check()
        with ledger.transaction(reading=True) as db:
            garbled = sum(not _is_json(text) for rows in pages(db, _JSON) for (text,) in rows)
        if garbled:
            raise StorageError(
                f"the ledger is damaged: {garbled} of its records are garbled",
                "Put a backup in its place with `barca restore`.",
            )
        if dangling := ledger.query(_DANGLING)[0][0]:
            raise StorageError(
                f"the ledger has lost the current results of {dangling} steps",
                "`barca get` computes them again, and `barca restore` brings back a backup.",
            )
    runs = ledger.count_runs()
    yield _check(
        "metadata", f"the {kernel.config.store} ledger is whole, with {runs} runs", runs=runs
    )


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, TypeError):
        return False
    return True


def _artifacts(kernel: Kernel) -> Iterator[Json]:
    ledger = kernel.reader
    if not isinstance(ledger, SqlLedger):
        return
    faults: list[Json] = []
    with turn(ledger):  # Or gc would make files go missing.
        files, count = [], 0
        with ledger.transaction(reading=True) as db:
            for node, key, current, *blob in chain.from_iterable(pages(db, _RESULTS)):
                count += 1
                about = {"node": keys.step_name(node, key), "current": bool(current)}
                if blob[3] is None:
                    files.append((artifact_name(tuple(blob)), blob[1], about))
                elif not isinstance(blob[3], bytes) or digest_bytes(blob[3]) != blob[1]:
                    faults.append({**about, "artifact": None, "problem": "damaged"})
        problems = {name: digest for name, digest, _ in files}
        problems = {name: _problem(kernel, name, digest) for name, digest in problems.items()}
    faults += [
        {**about, "artifact": n, "problem": problems[n]} for n, _, about in files if problems[n]
    ]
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


def _problem(kernel: Kernel, name: str, digest: str) -> str:
    try:
        return "" if digest_file(kernel.artifacts.fetch(name)) == digest else "damaged"
    except FileNotFoundError:
        return "missing"
    except OSError as error:
        return f"unreadable ({error.strerror})"

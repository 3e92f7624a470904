"""Keeps each sink equal to its node's current result.

A note for each sink and key says which result was written, where, and with which stamps.
"""

from __future__ import annotations

import os
import sys
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from barca import keys
from barca.digests import digest
from barca.engine.state import USABLE, NodeRun, Step
from barca.errors import UsageError
from barca.jobs import Outcome
from barca.model import NodeSpec
from barca.runtime.destinations import Disk

if TYPE_CHECKING:
    from barca.engine.run import Run

HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
Note = dict[str, Any]


def check_path(node: NodeSpec, taken: dict[Any, NodeSpec]) -> None:
    """Refuse a sink that would write over another. `taken` gathers those seen so far."""
    for path, _ in node.sinks:
        is_dataset = path.endswith("/")
        name = path.rstrip("/") if "://" in path else os.path.normpath(path)
        above = [name[:at] for at, letter in enumerate(name) if letter == "/"]
        # A key's file has its dimensions in its name.
        own = name, () if is_dataset else tuple(sorted(d[0] for d in node.dimensions))
        clashes = [own, *[(folder, "dataset") for folder in above], (name, "above") * is_dataset]
        if other := next((taken[clash] for clash in clashes if clash in taken), None):
            raise UsageError(
                f"the sink {path} of {node.label} would share files with a sink of {other.label}",
                "Give each sink a path of its own, outside any dataset's folder.",
            ).at(node.file, node.line)
        claims = [own, *[(folder, "above") for folder in above], *[(name, "dataset")] * is_dataset]
        taken.update(dict.fromkeys(claims, node))


def update(run: Run, node: NodeRun, then: Callable[[], Any] = lambda: None) -> None:
    """Write the sinks that do not hold the current result, and call `then` once they do."""
    _Update(run, node, then).start()


class _Update:
    def __init__(self, run: Run, node: NodeRun, then: Callable[[], Any]) -> None:
        self.run, self.node, self.then = run, node, then
        self.space = f"sinks {node.spec.id} {run.checkout}"
        self.waiting = 1
        self.tidying: list[Callable[[], None]] = []  # Begun once nothing is being written.

    def start(self) -> None:
        node, notes = self.node, self.run.journal.notes(self.space)
        is_whole = node.has_keys and node.spec.id not in self.run.plan.narrowed
        for path, options in node.spec.sinks:
            prefix = f"{digest(path)}\n"
            before = {
                n.removeprefix(prefix): v for n, v in notes.items() if v and n.startswith(prefix)
            }
            kept = {k: v["target"] for k, v in before.items() if not is_whole or k in node.steps}
            targets = _targets(node, path, kept)
            wrote = False
            for key, step in node.steps.items():
                if step.status in USABLE and step.result:
                    wrote |= self._export(step, path, options, targets[key], before.get(key, {}))
            if is_whole:
                gone = {key: note for key, note in before.items() if key not in node.steps}
                self.tidying.append(partial(self._tidy, path, targets, gone, wrote))
        self._ended()

    def _absolute(self, path: str) -> str:
        if path.startswith("file://"):
            path = path.removeprefix("file://")
        root = self.run.kernel.config.root
        return path if "://" in path else os.path.join(root, os.path.expanduser(path))

    def _export(self, step: Step, path: str, options: Note, target: str, before: Note) -> bool:
        """False if there is nothing to do. A tick trusts what was written before."""
        assert step.result
        note = {"target": target, "of": digest(step.result.digest, repr(sorted(options.items())))}
        where, current = self._absolute(target), {}
        if all(before.get(field) == value for field, value in note.items()):
            if self.run.plan.is_tick:
                return False
            current = {where + name: then for name, then in before["files"].items()}
            # A URL is left to the worker, since asking about it takes fsspec.
            if "://" not in where and all(Disk().stamp(f) == t for f, t in current.items()):
                return False

        def written(stamps: dict[str, str]) -> None:
            self.run.validity.world_changed()
            files = {name.removeprefix(where): stamp for name, stamp in stamps.items()}
            if (after := {**note, "files": files}) != before:
                self.run.journal.put(self.space, f"{digest(path)}\n{step.key}", after)

        dataset = self._absolute(path) if path.endswith("/") else ""
        self._call("export", (step.result.blob, where, dataset, options, current), written, step)
        return True

    def _tidy(self, path: str, targets: dict[str, str], gone: dict[str, Note], wrote: bool) -> None:
        """Remove what was written for keys that the node no longer has."""

        def forget(keys: list[str], _: Any) -> None:
            self.run.validity.world_changed()
            for key in keys:
                self.run.journal.put(self.space, f"{digest(path)}\n{key}", None)

        if not path.endswith("/"):
            for key, note in gone.items():
                old = self._absolute(note["target"]), note["files"].get("")
                self._call("remove", old, partial(forget, [key]))
        elif (gone or wrote) and self.node.spec.dimensions:
            keep = {target.removeprefix(path) for target in targets.values()}
            self._call("prune", (self._absolute(path), keep), partial(forget, list(gone)))
        elif gone:
            forget(list(gone), None)

    def _call(
        self,
        function: str,
        arguments: Any,
        succeeded: Callable[[Any], None],
        step: Step | None = None,
    ) -> None:
        def done(value: Any) -> None:
            succeeded(value)
            self._ended()

        def failed(node: NodeRun, outcome: Outcome) -> None:
            self.run.fail_after_the_fact(step or Step(node, "", ()), outcome)
            self._ended()

        self.waiting += 1
        target = f"barca.runtime.sinks:{function}"
        self.run.dispatcher.call(self.node, target, arguments, done, failed, step)

    def _ended(self) -> None:
        while self.waiting == 1 and self.tidying:
            self.tidying.pop()()
        self.waiting -= 1
        if not self.waiting:
            self.then()


def _targets(node: NodeRun, path: str, kept: dict[str, str]) -> dict[str, str]:
    """Each key's own file or folder. A key keeps the one that it has."""
    if not node.spec.dimensions or not node.has_keys:
        return {"": path}
    names = [quote(name, safe="") for name, _, _ in node.spec.dimensions]
    stem, extension = os.path.splitext(path)

    def target(step: Step, mark: bool = False) -> str:
        texts = [keys.text_of(value) for value in step.values]
        texts = [quote(t, safe="", errors="backslashreplace").replace("~", "%7E") for t in texts]
        if sum(map(len, texts)) > 150:  # A file name has at most 255 bytes.
            texts, mark = [text[: 150 // len(texts)] for text in texts], True
        end = f"~{digest(step.key)[:12]}" if mark else ""
        pairs = list(zip(names, texts, strict=True))
        if path.endswith("/"):
            return f"{path}{'/'.join(f'{name}={text or HIVE_NULL}' for name, text in pairs)}{end}/"
        return f"{stem}_{'_'.join(f'{n}_{text}' for n, text in sorted(pairs))}{end}{extension}"

    # Files differ even where case does not count. A dataset's folders are named by its keys, so
    # those are marked only where they have to be.
    fold = str if path.endswith("/") and sys.platform != "darwin" else str.casefold
    plain = {key: kept.get(key) or target(step) for key, step in node.steps.items()}
    uses = Counter(map(fold, {**kept, **plain}.values()))
    return {
        key: name if key in kept or uses[fold(name)] == 1 else target(node.steps[key], mark=True)
        for key, name in plain.items()
    }

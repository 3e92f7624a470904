"""Keeps each sink equal to its node's current result."""

from __future__ import annotations

import os
from collections import Counter
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from barca import keys
from barca.digests import digest, stamp
from barca.engine.state import USABLE, NodeRun, Step
from barca.jobs import Outcome

if TYPE_CHECKING:
    from barca.engine.run import Run

_NULL = "__HIVE_DEFAULT_PARTITION__"


def update(run: Run, node: NodeRun) -> None:
    """Write the sinks that do not hold the current result. A tick trusts what was written before."""
    space = f"sinks {node.spec.id}"
    written = dict(run.journal.notes(space))
    whole = node.has_keys and node.spec.id not in run.plan.narrowed
    for path, options in node.spec.sinks:
        known = {
            n.split("\n")[1]: s["target"] for n, s in written.items() if s and s["sink"] == path
        }
        targets = _targets(node, path, known)
        for key, step in node.steps.items():
            if step.status not in USABLE or not step.result:
                continue
            name = f"{digest(path)}\n{key}"
            state = {
                "sink": path,
                "target": targets[key],
                "of": digest(step.result.digest, repr(options)),
            }
            before = written.get(name) or {"files": {}}
            files = {_absolute(run, file): then for file, then in before["files"].items()}
            same = all(before.get(field) == value for field, value in state.items())
            if not same or not (
                run.plan.is_tick or all(_stamp(f) == t != "" for f, t in files.items())
            ):
                arguments = step.result.blob, _absolute(run, targets[key]), options, list(files)
                done = partial(_written, run, space, name, state)
                failed = partial(_failed, run, step)
                run.dispatcher.call(
                    node, "barca.runtime.sinks:export", arguments, done, failed, step
                )
        for key in known.keys() - node.steps.keys() if whole else ():
            name = f"{digest(path)}\n{key}"
            if known[key] not in targets.values():
                files = {
                    _absolute(run, file): then for file, then in written[name]["files"].items()
                }
                ours = [file for file, then in files.items() if _stamp(file) == then]
                run.dispatcher.call(node, "barca.runtime.sinks:remove", (ours,), _ignore, _ignore)
            run.journal.put(space, name, None)


def _absolute(run: Run, path: str) -> str:
    return path if "://" in path else os.path.join(run.kernel.config.root, os.path.expanduser(path))


def _stamp(path: str) -> str:
    """Empty for a missing file, and for a URL, which is written again rather than trusted."""
    with suppress(OSError):
        return stamp(os.stat(path))
    return ""


def _written(run: Run, space: str, name: str, state: dict[str, Any], files: list[str]) -> None:
    run.validity.world_changed()
    run.journal.put(space, name, {**state, "files": {run.probe.name(f): _stamp(f) for f in files}})


def _failed(run: Run, step: Step, node: NodeRun, outcome: Outcome) -> None:
    run.fail_after_the_fact(step, outcome)


def _ignore(*_: Any) -> None:
    """A file of a key that is gone may stay, if it cannot be removed."""


def _targets(node: NodeRun, path: str, known: dict[str, str]) -> dict[str, str]:
    """Each key's own file or folder, also on a file system that ignores case."""
    if not node.spec.dimensions or not node.has_keys:
        return {"": path}
    names = [name for name, _, _ in node.spec.dimensions]
    stem, extension = os.path.splitext(path)

    def target(step: Step, mark: str = "") -> str:
        texts = [
            quote(keys.text_of(value), safe="", errors="backslashreplace") for value in step.values
        ]
        if sum(map(len, texts)) > 150:  # A file name has at most 255 bytes.
            texts, mark = [text[: 150 // len(texts)] for text in texts], f"~{digest(step.key)[:12]}"
        if path.endswith("/"):
            return (
                path
                + "/".join(f"{n}={t or _NULL}" for n, t in zip(names, texts, strict=True))
                + mark
                + "/"
            )
        pairs = sorted(zip(names, texts, strict=True))
        return f"{stem}_{'_'.join(f'{name}_{text}' for name, text in pairs)}{mark}{extension}"

    # A dataset's folder names are its keys, so there only names that are equal get a mark.
    fold = str if path.endswith("/") else str.casefold
    plain = {key: target(step) for key, step in node.steps.items()}
    uses = Counter(map(fold, {**known, **plain}.values()))
    return {
        key: name if uses[fold(name)] == 1 or known.get(key) == name
        else target(node.steps[key], f"~{digest(key)[:12]}")
        for key, name in plain.items()
    }  # fmt: skip

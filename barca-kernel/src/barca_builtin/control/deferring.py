"""`--defer ENV`: another environment's results stand in where this one has none.

That store is only read. A result that is taken is copied here with its files, so it outlasts a
`gc` there. Each ledger hides variables under a salt of its own, so their digests are made anew.
"""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from barca import reads
from barca.config import Config
from barca.digests import digest, digest_file
from barca.errors import UsageError
from barca.model import Take
from barca.protocols import RemoteStore
from barca.records import READ_SETS, SHARED, Read

if TYPE_CHECKING:
    from barca import Kernel
    from barca.model import NodeSpec
    from barca.protocols import ArtifactStore, Ledger, RunContext, Wanted
    from barca.records import Result

_MOST_EARLIER_RESULTS = 16


def settings_of(kernel: Kernel, env: str) -> Config:
    if not isinstance(env, str) or env == kernel.config.env:
        raise UsageError(
            f"--defer {env} is not another environment",
            f"Run in one of its own, as in `--env branch --defer {env}`.",
        )
    own, other = kernel.config, Config(kernel.config.root, env)
    if not own.is_scratch:  # Beside a store that keeps nothing, the project's own is meant.
        other.store, other.artifacts = own.store, own.artifacts
    other.is_read_only = True
    return other


def open_ledger(kernel: Kernel, config: Config) -> Ledger:
    ledger: Ledger | None = kernel.plugins.named("barca_ledgers", config.store)(config, False)
    if ledger is None:
        raise UsageError(
            f"there is no environment '{config.env}' to defer to in the {config.store} store",
            f"Check the name. It exists once something has run with `--env {config.env}`; "
            "for another machine's, share its store (see docs/scaling-out.md).",
        )
    return ledger


class Deferral:
    """A `barca.protocols.Fallback`."""

    def __init__(self, kernel: Kernel, run: RunContext) -> None:
        self._kernel, self._run = kernel, run
        self._config = settings_of(kernel, run.plan.request.defer)
        self._ledger = open_ledger(kernel, self._config)
        world = run.world
        # The same variables as here, under the salt of the other ledger.
        self._world = reads.World(world.plugins, world.root, self._ledger.salt, world.environ)
        self._set_names: dict[str, str | None] = {}  # Of each set of reads there, its name here.

    def close(self) -> None:
        self._ledger.close()

    @cached_property
    def _artifacts(self) -> ArtifactStore:
        plugins, config, hook = self._kernel.plugins, self._config, "barca_artifact_stores"
        name = config.artifact_store(plugins.names(hook))
        store: ArtifactStore = plugins.named(hook, name)(config)
        if isinstance(store, RemoteStore):
            return store.cached_in(os.path.join(self._run.config.state, "artifact-cache"))
        return store

    @cached_property
    def _pins(self) -> dict[tuple[str, str], Result]:
        return {(pin.node, pin.key): pin for pin in self._ledger.pinned()}

    def find(
        self,
        node: NodeSpec,
        wanted: Mapping[str, Wanted],
        stands: Callable[[Result], bool],
        is_kept: bool,
    ) -> dict[str, Result]:
        if any("{env}" in path for path in node.options.outputs):
            return {}  # Its files there are not the ones that it has to leave here.
        theirs = {key: self._cache_key_there(node, each) for key, each in wanted.items()}
        candidates: dict[str, list[Result]] = {key: [] for key in wanted}
        pins = [pin for key in wanted if (pin := self._pins.get((node.id, key)))]
        stored = self._ledger.results(node.id, list(theirs.values()), _MOST_EARLIER_RESULTS)
        for result in (*pins, *self._ledger.current([node.id], list(wanted))):
            if result.cache_key == theirs[result.key] or wanted[result.key].takes_any:
                candidates[result.key].append(result)
        adds_to_last = any(edge.take is Take.LAST for edge in node.inputs)
        for result in () if adds_to_last else stored:
            if wanted[result.key].takes_trials or not result.params_json:
                candidates[result.key].append(result)
        found = {}
        for key, each in wanted.items():
            usable = self._usable(node, each, theirs[key], candidates[key], stands, is_kept)
            if first := next(usable, None):
                found[key] = first
        return found

    def _cache_key_there(self, node: NodeSpec, wanted: Wanted) -> str:
        return wanted.cache_key_with(self._world.variable) if node.options.env else wanted.cache_key

    def _usable(
        self,
        node: NodeSpec,
        wanted: Wanted,
        cache_key_there: str,
        candidates: Sequence[Result],
        stands: Callable[[Result], bool],
        is_kept: bool,
    ) -> Iterator[Result]:
        for result in dict.fromkeys(candidates):
            if result.cache_key == cache_key_there:
                result = result._replace(cache_key=wanted.cache_key, basis=wanted.basis)
            if (found := self._reads_here(result.reads)) is not None:
                result = result._replace(reads_json=_compact(found))
            elif not wanted.takes_any:
                continue
            # Its reads come first, so that no files are copied in vain.
            bare = result._replace(blob=result.blob._replace(data=b""), writes_json="")
            if not (wanted.takes_any or stands(bare)):
                continue
            if not is_kept:
                if result.blob.data is not None or self._artifacts.has(*_file_of(result)):
                    yield result._replace(writes_json="")
            elif self._copy_files(result) and (wanted.takes_any or stands(result)):
                yield result

    def _reads_here(self, found: Sequence[Read]) -> list[Read] | None:
        """None if a variable is not what it was there."""
        here = []
        for read in found:
            if read.kind == reads.VARIABLE:
                if not self._world.holds(read):
                    return None
                read = read._replace(fingerprint=self._run.world.variable(read.name))
            elif read.kind == SHARED:
                if not (name := self._set_here(read.name)):
                    return None
                read = read._replace(name=name)
            here.append(read)
        return here

    def _set_here(self, name: str) -> str | None:
        if name not in self._set_names:
            stored = READ_SETS.get(self._ledger, name) or ()
            members = self._reads_here([Read._make(fields) for fields in stored])
            self._set_names[name] = digest(_compact(members)) if members else None
            if members:
                self._run.state.put(READ_SETS, digest(_compact(members)), members)
        return self._set_names[name]

    def _copy_files(self, result: Result) -> bool:
        """False if its value is lost. Without the copy of an output, its step may still stand."""
        for write in result.writes:
            if write.artifact:
                self._copy(write.artifact)
        return result.blob.data is not None or self._copy(*_file_of(result))

    def _copy(self, name: str, size: int | None = None) -> bool:
        own = self._run.artifacts
        if size is not None and own.has(name, size):
            return True
        staged = own.stage()
        try:
            shutil.copyfile(self._artifacts.fetch(name), staged)
            if is_whole := name.startswith(digest_file(staged)):
                own.put(staged, name)
            return is_whole
        except FileNotFoundError:
            return False
        finally:
            with suppress(FileNotFoundError):
                os.unlink(staged)


def _file_of(result: Result) -> tuple[str, int]:
    return result.blob.artifact, result.blob.size


def _compact(found: Sequence[Read]) -> str:
    return json.dumps(found, separators=(",", ":")) if found else ""

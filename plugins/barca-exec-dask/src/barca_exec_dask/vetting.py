"""Judges what a step read on another machine, before the engine takes it for this one's.

The engine later checks reads against this machine. A read that such a check says nothing about
makes the result good for one run. A step that missed something which is here, but was not sent,
fails: it would have given another answer here.
"""

from __future__ import annotations

import os
from typing import Any

from barca import reads
from barca.digests import stamp
from barca.jobs import FAILED, OK
from barca.model import NodeSpec
from barca.reads import Probe
from barca.records import Read
from barca.worker.channel import OUTCOME, OUTPUT
from barca_exec_dask.receiving import Site
from barca_exec_dask.shipping import Shipment, matches

_SEND_FILE = "Add it to `include` under [plugins.dask] in barca.toml, or use `shared_folders`."
_SEND_VARIABLE = "Declare it with env=, or add it to `env` under [plugins.dask] in barca.toml."
_MAY_BE_UNSENT = ("FileNotFoundError", "ModuleNotFoundError")


class _NotSent(Exception):
    """The step did not see what it would have seen here. The arguments: cause and remedy."""


def _missed(what: str, remedy: str) -> _NotSent:
    return _NotSent(f"it looked for {what}, which was not sent to the Dask worker", remedy)


def _once(why: str) -> Read:
    return reads.ONCE, why, "", None


class Vetting:
    def __init__(self, shipment: Shipment, site: Site, variables: frozenset[str]) -> None:
        self.shipment = shipment
        self.site = site
        self.variables = variables
        self.probe = Probe(shipment.root, shipment.salt, shipment.environ)
        self.sent = {os.sep}  # The files, and the folders that they are in.
        for path in shipment.files:
            while path not in self.sent:
                self.sent.add(path)
                path = os.path.dirname(path)
        self._judged: dict[str, list[Read]] = {}

    def vet(self, node: NodeSpec | None, messages: list[tuple[Any, ...]]) -> list[tuple[Any, ...]]:
        vetted: list[tuple[Any, ...]] = []
        for message in messages:
            if message[0] == OUTCOME:
                vetted += [(OUTPUT, "stderr", line) for line in self._left_there(message[1])]
                self._vet_outcome(node, message[1])
            vetted.append(message)
        return vetted

    def _left_there(self, outcome: dict[str, Any]) -> list[bytes]:
        written = [read[1] for read in outcome.get("reads", ()) if read[0] == reads.WROTE]
        return [
            os.fsencode(f"{name} is in a Dask worker's copy of the project, and is not kept\n")
            for name in written
            if self.site.prefix and not os.path.isabs(name)
        ]

    def _vet_outcome(self, node: NodeSpec | None, outcome: dict[str, Any]) -> None:
        kept = [doubt for name in (node.packages if node else ()) for doubt in self._package(name)]
        for read in outcome.get("reads", ()):
            try:
                kept += self._vet_read(read)
            except _NotSent as missed:
                error, outcome["remediation"] = missed.args
                if outcome.get("status", OK) == OK:
                    outcome.update(status=FAILED, error=error)
        if kept or "reads" in outcome:
            outcome["reads"] = kept
        if self.site.prefix and "error" in outcome:
            for field in {"error", "traceback"} & outcome.keys():
                outcome[field] = outcome[field].replace(self.site.prefix, "")
            if outcome["error"].startswith(_MAY_BE_UNSENT) and not outcome.get("remediation"):
                outcome["remediation"] = f"If that is one of the project's files: {_SEND_FILE}"

    def _vet_read(self, read: Read) -> list[Read]:
        kind, name = read[:2]
        if kind == reads.PACKAGE:
            return [read, *self._package(name)]
        if kind == reads.VARIABLE:
            return [self._variable(read)]
        return [self._file(read)] if kind in reads.FILE_KINDS else [read]

    def _package(self, name: str) -> list[Read]:
        """The engine records this machine's version, which has to be the one that ran."""
        if name not in self._judged:
            ours, theirs = self.shipment.installed.version(name), self.site.packages.get(name, "")
            why = f"a Dask worker had {theirs or f'no {name}'}; this machine has {ours or 'none'}"
            self._judged[name] = [_once(why)] * (ours != theirs)
        return self._judged[name]

    def _variable(self, read: Read) -> Read:
        _, name, fingerprint, _ = read
        if matches(name := name.removeprefix("~"), self.variables):
            return read
        if fingerprint == reads.ABSENT and name in self.shipment.environ:
            raise _missed(f"the variable {name}", _SEND_VARIABLE)
        return _once(f"variable {name} was a Dask worker's own; declare it with env=")

    def _file(self, read: Read) -> Read:
        kind, name, fingerprint, detail = read
        prefix = self.site.prefix
        if not prefix or (os.path.isabs(name) and not name.startswith(prefix + os.sep)):
            if self.shipment.settings.is_shared(self.probe.path(name)):
                return read
            return _once(f"{name} was read on a Dask worker, outside of `shared_folders`")
        name = name.removeprefix(prefix)
        listed = kind in (reads.LISTING, reads.GLOB)
        for found in (self.probe.names(kind, name) or ()) if listed else [name]:
            path = os.path.normpath(self.probe.path(found))
            if not os.path.exists(path):
                continue
            if path not in self.sent:
                raise _missed(found, _SEND_FILE)
            if (packed := self.shipment.files.get(path)) and stamp(packed) != stamp(os.stat(path)):
                raise _NotSent(f"{found} changed after it was sent to Dask", "Run it again.")
        if kind == reads.DATABASE and detail[1]:
            return _once(f"it changed a Dask worker's copy of {name}")
        return kind, name, fingerprint, detail

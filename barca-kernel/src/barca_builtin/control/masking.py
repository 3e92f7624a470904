"""Takes secrets out of all that comes back from workers, before anything records or shows it."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Sequence

from barca import reads
from barca.jobs import SECRET, Outcome, Output
from barca.records import Read
from barca_builtin.control.mask import Mask

# These equal a secret only by chance, as when a development database's password is "postgres".
_PUBLIC_NAMES = reads.PACKAGE, reads.PROGRAM, reads.VARIABLE, reads.LOOKUP, reads.SECRET
# Under another name a file could not be checked, so the result must not outlast the run.
_UNNAMEABLE = Read(reads.ONCE, "it used a file whose name holds a secret")


def masked(mask: Mask, news: Sequence[Outcome | Output]) -> Iterator[Outcome | Output]:
    for item in news:
        if isinstance(item, Output) and item.stream == SECRET:
            for value in filter(None, item.data.split(b"\0")):
                mask.add(os.fsdecode(value))
    for item in news:
        if isinstance(item, Outcome):
            for stream in ("stdout", "stderr"):
                if rest := mask.rest((item.ticket, stream)):
                    yield Output(item.ticket, stream, rest)
            yield _masked_outcome(mask, item)
        elif item.stream in ("stdout", "stderr"):
            yield item._replace(data=mask.feed((item.ticket, item.stream), item.data))
        elif item.stream != SECRET:
            yield item


def _masked_outcome(mask: Mask, outcome: Outcome) -> Outcome:
    if failure := outcome.failure:
        failure = failure._replace(
            error=mask.text(failure.error),
            remediation=mask.text(failure.remediation),
            traceback=mask.text(failure.traceback),
        )
        outcome = outcome._replace(failure=failure)
    if outcome.notes:
        outcome = outcome._replace(notes=mask.within(outcome.notes))
    if outcome.writes and mask.betrays(json.dumps(outcome.writes)):
        kept = [write for write in outcome.writes if not mask.betrays(json.dumps(write))]
        outcome = outcome._replace(writes=kept, reads=[*outcome.reads, _UNNAMEABLE])
    if outcome.reads and mask.betrays(json.dumps(outcome.reads)):
        outcome = outcome._replace(reads=list(_masked_reads(mask, outcome.reads)))
    return outcome


def _masked_reads(mask: Mask, found: Sequence[Read]) -> Iterator[Read]:
    # Each argument of a program that cannot be watched is taken for a file or a pattern.
    has_guesses = any(read.kind == reads.UNSEEN for read in found)
    for read in found:
        if read.kind in _PUBLIC_NAMES or not mask.betrays(json.dumps(read)):
            yield read
        elif read.kind == reads.HOST:  # It is only shown.
            yield read._replace(name=mask.text(read.name))
        elif not (has_guesses and (read.fingerprint == reads.ABSENT or read.kind == reads.GLOB)):
            yield _UNNAMEABLE

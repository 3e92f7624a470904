"""`--watch`: run, wait for a save, and run again, on the same workers where they still fit."""

from __future__ import annotations

import gc
import os
import sys
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Callable
from contextlib import suppress

import watchfiles

from barca import Kernel, console
from barca.config import FILE as SETTINGS
from barca.errors import BarcaError, Cancelled
from barca.runs import RunReport
from barca_cli import streams
from barca_cli.main import open_kernel, print_error
from barca_cli.parser import targets_and_paths
from barca_cli.watchlist import Snapshot, Watchlist

# What a step's child process writes looks like anyone else's save. But only a step changes a file
# during every run, so after this many runs in a row the file is taken for a step's own.
MOST_RUNS_IN_A_ROW = 3


def watch(kernel: Kernel, arguments: Namespace, attempt: Callable[[Kernel], RunReport]) -> int:
    gc.enable()
    watchlist = Watchlist(kernel, targets_and_paths(kernel, arguments)[1])
    streaks: Counter[str] = Counter()
    must_reopen = False
    try:
        while True:
            before, report = watchlist.look(), None
            try:
                if must_reopen:
                    kernel.close()
                    with suppress(OSError):  # Some deploys remove a link before they make it.
                        os.chdir(watchlist.folder)
                    kernel = watchlist.kernel = open_kernel(arguments)
                    before, must_reopen = watchlist.look(), False
                report = attempt(kernel)
                if not arguments.dry_run:  # A refresh is for the first run.
                    arguments.refresh, arguments.refresh_all = None, False
                sys.stdout.flush()
                report.check()
            except Cancelled:
                raise
            except BarcaError as error:
                watchlist.blame(error)
                print_error(error, arguments.json)
            after, changed = watchlist.after_run(before, report)
            streaks = Counter({n: streaks[n] + 1 for n in changed if not watchlist.is_code(n)})
            for name in [name for name, runs in streaks.items() if runs > MOST_RUNS_IN_A_ROW]:
                changed.remove(name)
                console.note(f"{name} changes during every run, so that starts no more runs")
            if sys.stdout.fileno() in streams.unread:
                return 0
            if not changed:
                console.note("watching for changes; Ctrl-C stops")
                try:
                    changed = _wait(watchlist, after)
                except KeyboardInterrupt:
                    return Cancelled.code
            must_reopen |= SETTINGS in changed or watchlist.folder in changed
            console.note(f"{console.few(sorted(changed))} changed")
    finally:
        kernel.close()


def _wait(watchlist: Watchlist, known: Snapshot) -> set[str]:
    """Events only say when to look. A look each second finds what raises none, as in new folders."""
    pause = 0.05  # Soon, since a save may have come before the watcher started.
    while True:
        # A folder may have gone just now, and watchfiles raises on a name that is not UTF-8.
        with suppress(FileNotFoundError, RuntimeError):
            events = watchfiles.watch(
                *watchlist.folders(known),
                watch_filter=None,
                recursive=False,
                debounce=300,
                rust_timeout=int(pause * 1000),
                yield_on_timeout=True,
                ignore_permission_denied=True,
            )
            next(events)
            events.close()
        started = time.monotonic()
        if changed := watchlist.differences(known, watchlist.look()):
            return changed
        pause = max(1.0, 20 * (time.monotonic() - started))

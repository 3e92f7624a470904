"""Hands events to the exporter, which is a process of its own.

So no run waits for the SDK to be imported or for a collector, and a command ends before its last
spans are sent. Nor does it gain a thread, which would keep it from forking its workers.
"""

from __future__ import annotations

import atexit
import json
import os
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from importlib.util import find_spec
from threading import Lock

from barca import console
from barca.config import Config, duration
from barca_otel.settings import PROTOCOLS, is_wanted, protocol_name

_WAIT_UNDER_INIT = 5.0


def _obstacle() -> str | None:
    if not (protocol := PROTOCOLS.get(name := protocol_name())):
        return f"the OTLP protocol '{name}' is not one of {', '.join(PROTOCOLS)}"
    with suppress(ImportError):
        if find_spec(protocol.package):
            return None
    return f"the package {protocol.distribution} is not installed"


class Outbox:
    """One for all the kernels of a process."""

    def __init__(self) -> None:
        self._log = os.devnull
        self._wait = 0.0
        self._reset()
        os.register_at_fork(after_in_child=self._leave_to_parent)
        atexit.register(self._close)

    def _reset(self) -> None:
        self._lock = Lock()
        self._exporter: subprocess.Popen[bytes] | None = None
        self._is_off = False

    def configure(self, config: Config, wait: str | None) -> None:
        # A container or a systemd unit ends with its main process, and would take the exporter along.
        is_under_init = 1 in (os.getpid(), os.getppid())
        self._wait = _WAIT_UNDER_INIT * is_under_init if wait is None else duration(wait)
        self._log = os.path.join(config.home, "otel.log")

    def send(self, event: Mapping[str, object]) -> None:
        line = json.dumps({**event, "at": time.time()}).encode() + b"\n"
        with self._lock:
            try:
                if exporter := self._exporter or self._start():
                    assert exporter.stdin
                    while line:
                        line = line[exporter.stdin.write(line) :]
            except OSError as error:
                self._turn_off(f"the exporter has stopped ({error}); see {self._log}")

    def _start(self) -> subprocess.Popen[bytes] | None:
        if self._is_off or not is_wanted():
            return None
        if obstacle := _obstacle():
            self._turn_off(obstacle)
            return None
        # With our own streams it would keep their reader waiting, and in our session get our Ctrl-C.
        self._exporter = subprocess.Popen(
            [sys.executable, "-P", "-m", "barca_otel.exporter", self._log],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        return self._exporter

    def _turn_off(self, why: str) -> None:
        self._exporter, self._is_off = None, True
        console.note(f"warning: no traces are sent: {why}")

    def _leave_to_parent(self) -> None:
        """A forked worker that kept the pipe open would keep the exporter alive."""
        if self._exporter and self._exporter.stdin:
            self._exporter.stdin.close()
        self._reset()

    def _close(self) -> None:
        if self._exporter and self._exporter.stdin:
            self._exporter.stdin.close()
            with suppress(subprocess.TimeoutExpired):
                self._exporter.wait(self._wait)


outbox = Outbox()

"""What `barca doctor` says of the reads that Barca can see here."""

from __future__ import annotations

import os
import subprocess
import sys

from barca.records import Json
from barca_builtin.runtime.system_calls import SETTING, is_turned_off

# The filter cannot be removed, so another process tries it.
_PROBE = "from barca_builtin.runtime.system_calls import why_refused; print(why_refused(), end='')"


def _why_unwatched() -> str:
    if is_turned_off(os.environ):
        return f"{SETTING} is set"
    environ = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    words = [sys.executable, "-P", "-c", _PROBE]
    probe = subprocess.run(words, capture_output=True, text=True, env=environ)
    return f"a trial ended with status {probe.returncode}" if probe.returncode else probe.stdout


def check_reads() -> dict[str, Json]:
    """Having to fall back is no failure."""
    detail = "system calls are watched, so the files of native code and of programs are seen"
    if why := _why_unwatched():
        detail = (
            f"system calls are not watched ({why}), so Barca sees only the files of Python, of "
            "the adapted libraries and of Python children, and those that a command line names"
        )
    if "memory" in why:
        detail += ". If kernel.yama.ptrace_scope is the cause, set it to 0"
    return {"name": "reads", "ok": True, "detail": detail, "data": {"system_calls": not why}}

"""Digests of text, bytes and files, and the `stat` stamp that saves reading a file again."""

from __future__ import annotations

import os
import time

from xxhash import xxh3_128, xxh3_128_hexdigest

digest_bytes = xxh3_128_hexdigest
Hasher = xxh3_128


def digest(*parts: str) -> str:
    return xxh3_128_hexdigest("\0".join(parts).encode("utf-8", "surrogatepass"))


def digest_file(path: str) -> str:
    hasher = xxh3_128()
    with open(path, "rb", buffering=0) as file:
        while block := file.read(120_000):  # Small enough for malloc not to map it.
            hasher.update(block)
    return hasher.hexdigest()


def stamp(status: os.stat_result) -> str:
    """Text that changes when the file does. It includes ctime, which no program can set back."""
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}:{status.st_ino}"


def settled_stamp(status: os.stat_result) -> str:
    """The stamp, or "" if the file is so new that another write could leave its times as they are.

    File times advance in steps: milliseconds on most file systems, up to two seconds on some.
    """
    step = 20_000_000 if status.st_ctime_ns % 1_000_000_000 else 2_000_000_000
    return stamp(status) if time.time_ns() - status.st_ctime_ns > step else ""

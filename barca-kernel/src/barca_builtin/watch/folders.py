"""What listing a folder shows."""

from __future__ import annotations

import os


def names_in(folder: str) -> list[str] | None:
    """The name of a folder ends with a slash, since whoever lists it also learns that it is one."""
    try:
        with os.scandir(folder) as entries:
            return [entry.name + os.sep * _is_folder(entry) for entry in entries]
    except (OSError, ValueError):
        return None


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # It is a link in a loop.
        return False

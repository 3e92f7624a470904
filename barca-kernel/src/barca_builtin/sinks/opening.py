"""Chooses the file system for a sink's path."""

from __future__ import annotations

from typing import TYPE_CHECKING

from barca_builtin.sinks.paths import is_url

if TYPE_CHECKING:
    from barca.protocols import ArtifactStore
    from barca_builtin.sinks.places import Place


def open_place(location: str, home: str, store: ArtifactStore) -> Place:
    """`home` is the project's `.barca`. The artifact store may have a URL's credentials."""
    if is_url(location):
        from barca_builtin.sinks.remote import Remote

        return Remote(location, store)
    from barca_builtin.sinks.disk import Disk

    return Disk(home)

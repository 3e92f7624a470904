"""Reads the record of what a run was served, which `barca.records.SERVED` describes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from barca.records import SERVED, Listing

if TYPE_CHECKING:
    from barca.records import RunRecord, StateStore


def is_recorded(run: RunRecord) -> bool:
    return SERVED.name in run.detail


def versions(store: StateStore, run: RunRecord, node: str) -> dict[str, str] | None:
    """By key, the start of the version that the run had. None if the node is not on its list."""
    nodes = _lines(store, str(run.detail[SERVED.name])) if is_recorded(run) else None
    if not nodes or node not in nodes:
        return None
    version = nodes[node]
    return _lines(store, version[1:]) if version.startswith("*") else {"": version}


def _lines(store: StateStore, name: str) -> dict[str, str] | None:
    """None if `gc` has removed some of it."""
    chain: list[Listing] = []
    while name:
        if (listing := SERVED.get(store, name)) is None:
            return None
        parts = SERVED.read(store, listing.parts) if listing.parts else {}
        if any(part not in parts for part in listing.parts):
            return None
        text = listing.text + "".join([parts[part].text for part in listing.parts])
        chain.append(listing._replace(text=text))
        name = listing.base
    found: dict[str, str] = {}
    for listing in reversed(chain):
        if listing.is_selection:
            found = {name: found.get(name, "") for name in _parsed(listing.text)}
        else:
            found |= _parsed(listing.text)
    return {name: version for name, version in found.items() if version}


def _parsed(text: str) -> dict[str, str]:
    return dict(line.split("\t") for line in text.split("\n")[:-1])


def in_use(
    entries: Mapping[str, Listing], runs: Iterable[RunRecord], more: Iterable[str]
) -> set[str]:
    """The entries that these runs, and `more` names, lead to."""
    found = {*more, *(str(run.detail[SERVED.name]) for run in runs if is_recorded(run))}
    pending = list(found)
    for name in pending:
        if listing := entries.get(name):
            keyed = [v[1:] for v in _parsed(listing.text).values() if v.startswith("*")]
            fresh = {listing.base, *listing.parts, *keyed} - found
            found |= fresh
            pending += fresh
    return found

"""Records the version of each result that a run had, so that `--at` and `pin` can find it later.

A listing is named by its digest, so a run that has changed nothing writes nothing. The keys that a
summary has vouched for are in that summary's listing, which is then the base of the run's own.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

from barca.digests import digest
from barca.records import SERVED, Listing
from barca.runs import USABLE

if TYPE_CHECKING:
    from barca.engine.progress import Node, Step
    from barca.engine.recording.journal import Journal

SelectedKeys = Callable[["Node"], Collection[str] | None]  # None if the run has all of its keys.
_SHORT_VERSION = 16
_LEAST_PART, _LARGEST_PART = 2000, 32_000  # Characters.


def list_run(nodes: Mapping[str, Node], selected: SelectedKeys, journal: Journal) -> str:
    """The name of the listing of its nodes."""
    lines = []
    for id, node in nodes.items():
        if node.is_forecast:
            continue
        if not node.spec.dimensions:
            if node.status in USABLE:
                lines.append(f"{id}\t{node.version[:_SHORT_VERSION]}\n")
        elif node.vouched or node.status in USABLE or any(map(_is_usable, node.steps.values())):
            lines.append(f"{id}\t*{_list_node(node, selected, journal)}\n")
    return _keep(Listing("".join(lines)), journal)


def _is_usable(step: Step) -> bool:
    return step.status in USABLE


def _list_node(node: Node, selected: SelectedKeys, journal: Journal) -> str:
    if not (vouched := node.vouched):
        return list_keys(node, filter(_is_usable, node.steps.values()), "", journal)
    looked_at = [step for step in node.steps.values() if step.place not in vouched]
    whole = list_keys(node, looked_at, node.listing, journal)
    if (keys := selected(node)) is None:
        return whole
    text = "".join([f"{key}\t\n" for key in keys])
    return _keep(Listing(text, base=whole, is_selection=True), journal)


def list_keys(node: Node, steps: Iterable[Step], base: str, journal: Journal) -> str:
    """The name of a listing that has these steps, and for any other key what `base` has."""
    version_of = node.version_of
    lines = [
        f"{step.key}\t{version_of(step.result)[:_SHORT_VERSION]}\n"
        if step.result and step.status in USABLE
        else f"{step.key}\t\n"
        for step in steps
    ]
    return _keep(Listing("".join(lines), base=base), journal) if lines or not base else base


def _keep(listing: Listing, journal: Journal) -> str:
    text = listing.text
    name = digest(listing.base, str(listing.is_selection), text)
    if journal.state(SERVED.name, [name]):
        return name
    if len(text) > _LEAST_PART:
        parts = {digest(part): part for part in _parts(text)}
        for new in parts.keys() - journal.state(SERVED.name, list(parts)).keys():
            journal.put(SERVED, new, Listing(parts[new]))
        listing = listing._replace(text="", parts=list(parts))
    journal.put(SERVED, name, listing)
    return name


def _parts(text: str) -> Iterator[str]:
    """A line's own version says whether a part ends there, so a new line changes only one part."""
    start = 0
    while start < len(text):
        chosen = text.find("00\n", start + _LEAST_PART, start + _LARGEST_PART)
        end = text.find("\n", start + _LARGEST_PART if chosen < 0 else chosen) + 1 or len(text)
        yield text[start:end]
        start = end

"""The built-in key mappings, and among them that of an input which names none."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from barca.keys import key_id
from barca.model import SAME_KEY, key_positions
from barca.plugins import resolve
from barca.rules import Keyed, KeyMapping, Lookup, Settings, Span

_CLASSES = {
    SAME_KEY.name: f"{__name__}:SameKey",
    "window": "barca_builtin.keys.windows:Window",
    "previous": "barca_builtin.keys.windows:Previous",
    "within": "barca_builtin.keys.nesting:Within",
    "around": "barca_builtin.keys.nesting:Around",
    "select": "barca_builtin.keys.chosen:Select",
}


class KeyMappings(Mapping[str, KeyMapping]):
    """A project imports only those that it uses."""

    def __getitem__(self, name: str) -> KeyMapping:
        mapping: KeyMapping = resolve(_CLASSES[name])()
        return mapping

    def __iter__(self) -> Iterator[str]:
        return iter(_CLASSES)

    def __len__(self) -> int:
        return len(_CLASSES)


class SameKey(KeyMapping):
    """Each key takes the input's matching key. The input may have fewer dimensions."""

    gives_one = True

    def lookup(self, settings: Settings, node: Keyed, upstream: Keyed) -> Lookup:
        ours = [dimension.name for dimension in node.spec.dimensions]
        theirs = [dimension.name for dimension in upstream.spec.dimensions]
        places = key_positions(node.spec, upstream.spec) or []
        if sorted(theirs) == sorted(ours) and [ours[place] for place in places] == theirs:
            return lambda key, _: (key,)
        return lambda _, values: (key_id(theirs, [values[place] for place in places]),)

    def span(self, settings: Settings, node: Keyed, upstream: Keyed) -> Span | None:
        own = (key_positions(node.spec, upstream.spec) or [])[upstream.lead]
        ours, theirs = node.axes[own], upstream.axes[upstream.lead]
        if (offset := ours.offset_in(theirs)) is None:
            return None
        if own == node.lead:
            return lambda place: range(place + offset, place + offset + 1)
        return lambda _: range(offset, offset + len(ours))

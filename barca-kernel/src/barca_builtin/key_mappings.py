"""How a key depends on an input's keys."""

from __future__ import annotations

from barca.keys import key_id
from barca.model import key_positions
from barca.rules import Keyed, KeyMapping, Lookup, Settings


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

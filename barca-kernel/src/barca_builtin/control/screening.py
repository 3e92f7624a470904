"""Starts masking once a run has a secret. Most have none, and so never import the rest."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

from barca.jobs import SECRET, Outcome, Output

if TYPE_CHECKING:
    from barca.model import Graph
    from barca_builtin.control.mask import Mask


class SecretFilter:
    def __init__(self, graph: Graph) -> None:
        # Those that the source names are masked from the start, even in steps that do not ask.
        names = cast(Sequence[str], graph.origin.facts.get(SECRET, ()))
        self._named = [os.environ[name] for name in names if name in os.environ]
        self._mask: Mask | None = None

    def __call__(self, news: list[Outcome | Output]) -> list[Outcome | Output]:
        if not self._mask:
            has_secret = (type(item) is Output and item.stream == SECRET for item in news)
            if not (self._named or any(has_secret)):
                return news
            from barca_builtin.control.mask import Mask

            self._mask = Mask(self._named)
        from barca_builtin.control.masking import masked

        return list(masked(self._mask, news))

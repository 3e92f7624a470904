"""Draws each folded group as one box, in place of its nodes."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from barca_serve.ui.urgency import most_urgent
from barca_views import Document
from barca_views.groups import Group


class Folding:
    def __init__(self, groups: Mapping[str, Group]) -> None:
        self._groups = groups
        self._parents = {member: id for id, group in groups.items() for member in group.members}

    def around(self, id: str) -> list[str]:
        """The groups that a node or a group is in, from the outermost inwards."""
        parent = self._parents.get(id)
        return [*self.around(parent), parent] if parent else []

    def boxes(
        self, cards: Mapping[str, Document], unfolded: Collection[str]
    ) -> dict[str, Document]:
        """By id. A group's box has the cards of its nodes as `members`."""
        if not self._groups:
            return dict(cards)
        box_of, contents = {}, dict[str, list[Document]]()
        for id, card in cards.items():
            around = self.around(id)
            box_of[id] = next((group for group in around if group not in unfolded), id)
            contents.setdefault(box_of[id], []).append({**card, "groups": around})
        boxes = {}
        for id, inside in contents.items():
            needed = [box_of[up] for card in inside for up in card["inputs"] if up in box_of]
            box = inside[0] if id in cards else self._group_box(self._groups[id], inside)
            boxes[id] = {**box, "inputs": [up for up in dict.fromkeys(needed) if up != id]}
        return boxes

    def _group_box(self, group: Group, members: list[Document]) -> Document:
        return {
            **group._asdict(),
            "kind": "group",
            "state": most_urgent(card["state"] for card in members),
            "members": members,
            "groups": self.around(group.id),
        }

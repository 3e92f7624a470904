"""Status as a notebook shows it."""

from __future__ import annotations

from html import escape
from typing import Any

from barca_views import Document

MOST_ROWS = 200
# Mid tones, which can be read on a light page and on a dark one.
_COLOURS = {
    "cached": "#2da44e",
    **dict.fromkeys(("stale", "partial", "blocked"), "#bf8700"),
    **dict.fromkeys(("failed", "broken"), "#e5534b"),
}


class Status(dict[str, Any]):
    """The dict that `barca status --json` prints. A notebook draws it as a table."""

    def _repr_html_(self) -> str:
        # In a long table, the nodes that need attention are the ones to keep.
        nodes = self["nodes"]
        if len(nodes) > MOST_ROWS:
            nodes = sorted(nodes, key=lambda node: not needs_attention(node))[:MOST_ROWS]
        caption = summary(self)
        if len(nodes) < len(self["nodes"]):
            caption += f" ({len(nodes)} of {len(self['nodes'])} shown)"
        header = "".join(_cell(name, "th") for name in COLUMNS)
        return (
            f"<table><caption style='text-align:left'>{escape(caption)}</caption>"
            f"<thead><tr>{header}</tr></thead><tbody>{''.join(map(_row, nodes))}</tbody></table>"
        )


def _cell(text: str | None, tag: str = "td", style: str = "") -> str:
    return f"<{tag} style='text-align:left;{style}'>{escape(text or '')}</{tag}>"


def _row(node: Document) -> str:
    name, state, *rest = row(node)
    style = f"font-weight:600;color:{_COLOURS.get(state or '', 'inherit')}"
    return f"<tr>{_cell(name)}{_cell(state, style=style)}{''.join(map(_cell, rest))}</tr>"


# The table itself, which the terminal shows too.

COLUMNS = ("Node", "State", "Keys", "Last result (UTC)", "Why")


def needs_attention(node: Document) -> bool:
    settled = "cached", "always_runs", "running"
    is_troubled = node.get("schedule", {}).get("state") not in (None, "active")
    return node["state"] not in settled or node["cache"]["state"] not in settled or is_troubled


def row(node: Document) -> tuple[str | None, ...]:
    parts, last = node.get("partitions"), node["last_materialization"]
    state, why = node["state"], node.get("why")
    if of_schedule := node.get("schedule", {}).get("why"):
        why = f"{why}; " * bool(why) + of_schedule
    if ranges := parts and parts.get("summary"):
        why = ranges + f"; {why}" * bool(why)
    keys = parts and f"{parts['cached']}/{parts['total']}"
    return node["id"], state, keys, last and last["created_at"], why


def summary(status: Document) -> str:
    def listed(counts: Document) -> str:
        return ", ".join(f"{n} {state.replace('_', ' ')}" for state, n in counts.items() if n)

    conditions = listed(status["conditions"])
    return (listed(status["summary"]) or "no nodes") + f" ({conditions})" * bool(conditions)

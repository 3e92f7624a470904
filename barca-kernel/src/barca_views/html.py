"""Status as a notebook shows it."""

from __future__ import annotations

from html import escape
from typing import Any

from barca_views import Document

MOST_ROWS = 200
# Mid tones, which can be read on a light page and on a dark one.
_COLOURS = {"cached": "#2da44e", "stale": "#bf8700", "partial": "#bf8700", "failed": "#e5534b"}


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
    return "last_failure" in node or node["cache"]["state"] not in ("cached", "always_runs")


def row(node: Document) -> tuple[str | None, ...]:
    cache, parts, last = node["cache"], node.get("partitions"), node["last_materialization"]
    state, why = cache["state"], cache["detail"] if needs_attention(node) else None
    if failure := node.get("last_failure"):
        state, why = "failed", ": ".join(filter(None, (failure["partition"], failure["error"])))
    keys = parts and f"{parts['cached']}/{parts['total']}"
    return node["id"], state, keys, last and last["created_at"], why


def summary(status: Document) -> str:
    counts = [f"{n} {state.replace('_', ' ')}" for state, n in status["summary"].items() if n]
    return ", ".join(counts) or "no nodes"

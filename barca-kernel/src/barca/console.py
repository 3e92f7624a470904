"""For commands: reading their common arguments, and printing for programs and for people."""

from __future__ import annotations

import json
import os
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterable, Sequence
from typing import Any

from barca.errors import UsageError, unknown

# Control characters, and those that reorder text, are shown rather than obeyed.
_VISIBLE = {
    code: ascii(chr(code))[1:-1] for code in (*range(32), *range(127, 160), *range(0x202A, 0x202F))
}
_VISIBLE_IN_LINES = {code: text for code, text in _VISIBLE.items() if chr(code) not in "\n\t"}
_COLOURS = {
    **dict.fromkeys(("cached", "success", "ran", "ok"), "green"),
    **dict.fromkeys(("stale", "partial", "run", "running", "blocked", "skipped"), "yellow"),
    **dict.fromkeys(("failed", "error", "interrupted", "cancelled"), "red"),
    **dict.fromkeys(("never_run", "unknown", "always_runs", "inactive"), "cyan"),
}
_CODES = {"red": 31, "green": 32, "yellow": 33, "cyan": 36, "dim": 2, "bold": 1}


def safe(text: Any, lines: bool = False) -> str:
    """Users' text, made harmless to a terminal."""
    return str(text).translate(_VISIBLE_IN_LINES if lines else _VISIBLE)


def paint(text: str, style: str, stream: Any = None) -> str:
    """`style` is a colour, "dim", "bold", or a status, which has its colour."""
    code = _CODES.get(_COLOURS.get(style, style))
    coloured = code and (stream or sys.stdout).isatty() and not os.environ.get("NO_COLOR")
    return f"\x1b[{code}m{text}\x1b[0m" if coloured else text


def print_json(value: Any) -> None:
    print(json.dumps(value, allow_nan=False, indent=2 if sys.stdout.isatty() else None))


def note(text: str) -> None:
    print(f"[barca] {safe(text)}", file=sys.stderr)


def print_table(
    columns: Sequence[str], rows: Iterable[Sequence[Any]], status: int | None = None
) -> None:
    """`status` is the place of a column to colour."""
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    headers = [Column(Text(safe(name)), overflow="fold") for name in columns]
    table = Table(*headers, box=None, header_style="bold", pad_edge=False)
    for row in rows:
        cells = [Text("-" if cell in (None, "") else safe(cell)) for cell in row]
        if status is not None:
            cells[status].stylize(_COLOURS.get(row[status], ""))
        table.add_row(*cells)
    Console(width=None if sys.stdout.isatty() else 10_000).print(table)


def seconds(value: float | None) -> str:
    if value is None:
        return "-"
    return (
        f"{value * 1000:.0f}ms"
        if value < 1
        else f"{value:.1f}s"
        if value < 600
        else f"{value / 60:.0f}m"
    )


def size(count: float) -> str:
    for unit in ("B", "KB", "MB", "GB"):
        if count < 1000:
            return f"{count:.0f} B" if unit == "B" else f"{count:.1f} {unit}"
        count /= 1000
    return f"{count:.1f} TB"


def names(text: str) -> list[str]:
    """An argument type: a list separated by commas."""
    if "" in (found := [name.strip() for name in text.split(",")]):
        raise ArgumentTypeError(f"'{text}' has an empty name in it")
    return found


def count(text: str) -> int:
    """An argument type: a whole number."""
    if not text.isdecimal() or len(text) > 15:
        raise ArgumentTypeError(f"'{text}' is not a whole number")
    return int(text)


def add_targets(parser: ArgumentParser) -> None:
    help = "nodes, separated by commas; then files or folders that narrow the project"
    parser.add_argument("words", nargs="*", metavar="[a,b] [PATH]", help=help)


def add_paths(parser: ArgumentParser) -> None:
    parser.add_argument(
        "paths", nargs="*", metavar="PATH", help="files or folders to narrow the project to"
    )


def add_limit(parser: ArgumentParser) -> None:
    parser.add_argument("-l", "--limit", type=count, metavar="N", help="show at most N")
    parser.add_argument("--all", action="store_true", help="show all")


def add_fields(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--fields", type=names, metavar="a,b", help="print JSON, with only these keys in each entry"
    )


def _is_path(word: str) -> bool:
    return (
        word.endswith((".py", "/")) or word in (".", "..") or ("/" in word and os.path.isdir(word))
    )


def targets_and_paths(words: Sequence[str]) -> tuple[list[str], list[str]]:
    first = list(words[:1]) if words and not _is_path(words[0]) else []
    paths = list(words[len(first) :])
    for word in paths:
        if not _is_path(word) and not os.path.isdir(word):
            raise UsageError(
                f"'{word}' is not a file or a folder",
                "Put the targets first, separated by commas: `barca get a,b pipeline.py`.",
            )
    try:
        return names(first[0]) if first else [], paths
    except ArgumentTypeError as error:
        raise UsageError(str(error), "Separate names with single commas.") from None


def shorten(
    document: dict[str, Any], key: str, arguments: Namespace, extra: Iterable[str] = ()
) -> None:
    """Apply `--limit` and `--fields` to a list in a document. `extra` are keys that it may lack."""
    entries = document[key]
    limit = None if getattr(arguments, "all", False) else getattr(arguments, "limit", None)
    if limit is not None and len(entries) > limit:
        entries, document["truncated"] = entries[:limit], True
    if fields := getattr(arguments, "fields", None):
        known = {*extra, *(name for entry in entries for name in entry)}
        for field in fields if entries else ():
            if field not in known:
                raise unknown("field", field, known)
        entries = [{name: entry[name] for name in fields if name in entry} for entry in entries]
    document[key] = entries

"""For commands: reading their common arguments, and printing for programs and for people."""

from __future__ import annotations

import json
import os
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any, TextIO

from barca.errors import UsageError, unknown

# Control characters, and those that reorder text, are shown rather than obeyed.
_VISIBLE = {
    code: ascii(chr(code))[1:-1]
    for code in (*range(32), *range(127, 160), *range(0x2028, 0x202F), *range(0x2066, 0x206A))
}
_VISIBLE_IN_LINES = {code: text for code, text in _VISIBLE.items() if chr(code) not in "\n\t"}
_COLOURS = {
    **dict.fromkeys(("cached", "success", "ran", "ok"), "green"),
    **dict.fromkeys(("stale", "partial", "run", "running", "blocked", "skipped"), "yellow"),
    **dict.fromkeys(("failed", "error", "interrupted", "cancelled", "broken"), "red"),
    **dict.fromkeys(("never_run", "unknown", "always_runs", "inactive"), "cyan"),
}
_CODES = {"red": 31, "green": 32, "yellow": 33, "cyan": 36, "dim": 2, "bold": 1}


def safe(text: object, lines: bool = False) -> str:
    """Users' text, made harmless to a terminal."""
    shown = str(text)
    return (
        shown if shown.isprintable() else shown.translate(_VISIBLE_IN_LINES if lines else _VISIBLE)
    )


def paint(text: str, style: str, stream: TextIO | None = None) -> str:
    """`style` is a colour, "dim", "bold", or a status, which has its colour."""
    code = _CODES.get(_COLOURS.get(style, style))
    return f"\x1b[{code}m{text}\x1b[0m" if code and _has_colour(stream or sys.stdout) else text


def is_screen(stream: TextIO) -> bool:
    """Whether it is a terminal that understands escape codes."""
    return stream.isatty() and os.environ.get("TERM") != "dumb"


@cache
def _has_colour(stream: TextIO) -> bool:
    return is_screen(stream) and not os.environ.get("NO_COLOR")


def width(text: str) -> int:
    """In a terminal's cells."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def traceback(text: str, stream: TextIO | None = None) -> str:
    """A step's traceback, with its places picked out and named from the current folder."""
    here = '  File "' + os.path.join(os.getcwd(), "")
    lines = safe(text.rstrip(), lines=True).replace(here, '  File "').split("\n")
    styles = [
        "cyan" if line.lstrip(" |").startswith('File "') else "" if line.strip(" ^~") else "red"
        for line in lines
    ]
    return "\n".join(paint(line, style, stream) for line, style in zip(lines, styles, strict=True))


def print_json(value: object) -> None:
    print(json.dumps(value, allow_nan=False, indent=2 if sys.stdout.isatty() else None))


def note(text: str) -> None:
    print(f"[barca] {safe(text)}", file=sys.stderr)


def print_table(
    columns: Sequence[str], rows: Iterable[Sequence[object]], status: int | None = None
) -> None:
    """`status` is the place of a column to colour. Only the last column is wrapped to fit.

    It is laid out here because rich's tables take a millisecond a row.
    """
    table = [["-" if cell is None or cell == "" else safe(cell) for cell in row] for row in rows]
    table.insert(0, [safe(name) for name in columns])
    widths = [max(map(width, column)) for column in zip(*table, strict=True)][:-1]
    indent = sum(widths) + 2 * len(widths)
    room = os.get_terminal_size(sys.stdout.fileno()).columns - indent if sys.stdout.isatty() else 0
    lines = []
    for row in table:
        pads = [" " * (most + 2 - width(cell)) for cell, most in zip(row, widths, strict=False)]
        if 20 <= room < len(row[-1]):
            from textwrap import wrap

            row[-1] = ("\n" + " " * indent).join(wrap(row[-1], room, break_on_hyphens=False))
        if status is not None and row is not table[0]:
            row[status] = paint(row[status], _COLOURS.get(row[status], ""))
        lines.append("".join(map(str.__add__, row, [*pads, ""])).rstrip())
    print("\n".join([paint(lines[0], "bold"), *lines[1:]]))


def print_hint(document: dict[str, Any]) -> None:
    """Under a table, say that it was cut short."""
    if hint := document.get("hint"):
        print(paint(hint, "dim"))


def few(names: Sequence[str], most: int = 6) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most} more" * (len(names) > most)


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


def add_examples(parser: ArgumentParser, examples: dict[str, str]) -> None:
    """End the help page with these arguments of the command, and what each does."""
    lines = [
        f"  {parser.prog} {words}".rstrip() + f"\n      {text}" for words, text in examples.items()
    ]
    parser.epilog = "\n".join(["examples:", *lines]).replace("%(", "%%(")


def add_targets(parser: ArgumentParser) -> None:
    help = "nodes, separated by commas; then files or folders that narrow the project"
    parser.add_argument("words", nargs="*", metavar="NODES, PATH", help=help)
    parser.usage = "%(prog)s [NODE[,NODE...]] [PATH ...] [options]"


def add_paths(parser: ArgumentParser) -> None:
    parser.add_argument(
        "paths", nargs="*", metavar="PATH", help="files or folders to narrow the project to"
    )


def add_limit(parser: ArgumentParser) -> None:
    parser.add_argument("-l", "--limit", type=count, metavar="N", help="show at most N")
    parser.add_argument("--all", action="store_true", help="show all, with no limit")


def add_fields(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--fields", type=names, metavar="a,b", help="print JSON, with only these keys in each entry"
    )


def _is_path(word: str) -> bool:
    return (
        word.endswith((".py", "/")) or word in (".", "..") or ("/" in word and os.path.isdir(word))
    )


def targets_and_paths(
    words: Sequence[str], is_node: Callable[[str], bool] = lambda _: False
) -> tuple[list[str], list[str]]:
    """A first word such as `report.sql` is a file if there is one, unless `is_node` claims it."""
    first = list(words[:1]) if words and not _is_path(words[0]) else []
    if first and os.path.splitext(first[0])[1] and os.path.isfile(first[0]):
        first = first if is_node(first[0]) else []
    paths = list(words[len(first) :])
    for word in paths:
        is_file = os.path.splitext(word)[1] and os.path.isfile(word)
        if not (is_file or _is_path(word) or os.path.isdir(word)):
            raise UsageError(
                f"'{word}' is not a file or a folder",
                "Put the targets first, and join names with commas, not spaces: "
                "`barca get a,b pipeline.py --refresh c,d`.",
            )
    try:
        return names(first[0]) if first else [], paths
    except ArgumentTypeError as error:
        raise UsageError(str(error), "Separate names with single commas.") from None


def shorten(
    document: dict[str, Any],
    key: str,
    arguments: Namespace,
    extra: Iterable[str] = (),
    table_rows: int | None = None,
) -> None:
    """Apply `--limit` and `--fields` to a list in a document.

    `extra` are keys that its entries may lack. `table_rows` is the limit for people, by default.
    """
    entries = document[key]
    limit = getattr(arguments, "limit", None)
    if limit is None and not arguments.json:
        limit = table_rows
    if limit is not None and len(entries) > limit and not getattr(arguments, "all", False):
        entries, document["truncated"] = entries[:limit], True
    if document.get("truncated"):
        document["hint"] = f"Only {len(entries)} of the {key} are shown; see --limit and --all."
    if fields := getattr(arguments, "fields", None):
        known = {*extra, *(name for entry in entries for name in entry)}
        for field in fields if entries else ():
            if field not in known:
                raise unknown("field", field, known)
        entries = [{name: entry[name] for name in fields if name in entry} for entry in entries]
    document[key] = entries

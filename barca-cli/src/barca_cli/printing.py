"""What came of `get` or `run`, for people, or as bare values or paths."""

from __future__ import annotations

import json
import os
import sys
from typing import Any

from barca import console
from barca.errors import BarcaError
from barca_views import Document
from barca_views.outcome import Printout

_WIDEST_CELL = 30


def print_ending(ending: Document, printout: Printout, error: BarcaError | None) -> None:
    """All but the run's `error`. For people, that is made to speak of the keys that failed alike."""
    shown = ending["shown"]
    if printout.show == "preview":
        _print_summary(ending)
        if error and ending["failures"]:
            error.error += _alike(ending["failures"][0])
    elif printout.show == "path":
        for path in (path for paths in shown.values() for path in paths):
            sys.stdout.buffer.write(os.fsencode(path) + b"\n")
    elif printout.show == "value" and not ending["error"]:
        console.print_json(shown if len(shown) > 1 else next(iter(shown.values()), None))
    sys.stdout.flush()
    if printout.lists_cached:
        _print_agent_lines(ending)


def _print_agent_lines(ending: Document) -> None:
    for id in ending["cached_nodes"]:
        console.note(f"step:{id} cached")
    how = {"success": "done in", "cancelled": "cancelled after"}.get(ending["status"], "failed in")
    steps = f"{ending['executed'] - ending['failed']}/{ending['total']} steps"
    console.note(f"{steps} | {how} {ending['elapsed_seconds']:.1f}s")
    if ending["failed"]:
        first_line, code = ending["error"]["error"].partition("\n")[0], ending["error"]["code"]
        rest = f"{ending['skipped']} downstream steps skipped (exit {code})"
        console.note(f"run failed: {first_line}; {rest}")


def print_forecast(forecast: Document) -> None:
    def keys(step: Document) -> str:
        parts = step.get("partitions")
        calls = step.get("batch", {}).get("calls")
        batched = f" in {calls} call{'s' * (calls != 1)}" if calls else ""
        return f"{parts['will_run']} of {parts['total']}{batched}" if parts else ""

    rows = [
        (step["action"], step["id"], keys(step), step.get("detail")) for step in forecast["steps"]
    ]
    console.print_table(("ACTION", "STEP", "KEYS TO RUN", "WHY"), rows, status=0)
    print("\n{will_run} will run, {cached} cached, {unknown} unknown".format(**forecast["summary"]))


def _brief(value: Any) -> Any:
    """A pointer to a file, as its path and size."""
    pointer = value.get("_barca_artifact") if isinstance(value, dict) else None
    return f"{pointer['path']} ({console.size(pointer['size_bytes'])})" if pointer else value


def _text(preview: Document) -> str:
    if "text" in preview:
        return str(preview["text"])
    if "output" not in preview:
        return f"{preview['keys']} keys (-o value prints them all)"
    value = preview["output"]
    if "keys" in preview:
        value = {key: _brief(part) for key, part in value.items()}
    elif _brief(value) is not value:
        return str(_brief(value))
    if len(text := json.dumps(value, ensure_ascii=False)) <= 72:
        return text
    lines = json.dumps(value, indent=2, ensure_ascii=False).split("\n")
    if len(lines) <= 30 and len(text) <= 2000:
        return "\n".join(lines)
    return "\n".join([*(line[:200] for line in lines[:20]), "… (-o value prints it all)"])


def _print_rows(table: Document) -> None:
    """As many columns as fit."""
    room = os.get_terminal_size(sys.stdout.fileno()).columns if sys.stdout.isatty() else 0
    room = room or 100
    shown: list[list[str]] = []
    for place, column in enumerate(table["columns"]):
        texts = [column["name"] or " ", *(_cell(row[place]) for row in table["rows"])]
        room -= max(console.width(console.safe(text)) for text in texts) + 2
        if room < -2 and shown:
            break
        shown.append(texts)
    names, *rows = zip(*shown, strict=True)
    console.print_table(names, rows)
    columns = sum(not column["index"] for column in table["columns"][: len(shown)])
    counts = (
        _part(len(rows), table["total_rows"], "row"),
        _part(columns, table["total_columns"], "column"),
    )
    print(console.paint(", ".join(counts), "dim"))


def _cell(text: str | None) -> str:
    if text is None:
        return "null"
    return text[: _WIDEST_CELL - 1] + "…" if len(text) > _WIDEST_CELL else text or " "


def _part(shown: int, total: int | None, noun: str) -> str:
    if total is None:
        return f"first {shown} {noun}s"
    return f"first {shown} of " * (shown < total) + f"{total:,} {noun}" + "s" * (total != 1)


def _alike(failures: Document) -> str:
    """What to add to the error of the first step of a group."""
    if not (count := failures["others"]):
        return ""
    named = failures["other_keys"][:8]
    keys = "; ".join(named) + "; …" * (count > len(named))
    return f" (and so did {count:,} more {'key' if count == 1 else 'keys'}: {keys})"


def _print_summary(ending: Document) -> None:
    for name, preview in ending["shown"].items():
        text = console.safe(_text(preview), lines=True)
        print(console.paint(console.safe(name), "bold"), "=", text)
        if "table" in preview:
            _print_rows(preview["table"])
    sys.stdout.flush()
    for group in ending["failures"][1:]:
        console.note(group["error"] + _alike(group))
    counts = f"{ending['executed'] - ending['executed_in_vain']} ran, {ending['cached']} cached"
    counts += f", {ending['failed']} failed" * bool(ending["failed"])
    counts += ", as a trial," * ending["is_trial"]
    status, took = ending["status"], console.seconds(ending["elapsed_seconds"])
    print(f"{console.paint(status, status)}: {counts} in {took} (run {ending['run_id']})")

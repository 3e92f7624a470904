"""CSV in which text stays text: what could pass for a number, a date or a null is quoted."""

from __future__ import annotations

import io
import json
import re
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from barca_frames.arrow_types import plain
from barca_views.jsonable import jsonable

_TEXT = pa.large_string()
_NEEDS_QUOTES = (
    r'(?i)[",\r\n]|\s$|^([\s\d+\-.\x{feff}]|(true|false|inf|infinity|nan|na|n/a|null|none)?$)'
)
# What a spreadsheet would run, also after blanks, and with the wide signs of East Asian keyboards.
_FORMULA = r"(?s)^[\p{Z}\p{C}]*([=＝]|[+\-@＋－＠].*[^\s+\-@])"
# What starts like a formula and is none.
_NUMBER = r"[+\-] ?\p{Sc}?(\d[\d,.'_\p{Z}]*|[.,]\d+)([eE][+\-]?\d+)? ?[%\p{Sc}]?"
_PHONE = r"\+([\p{Z}().\-/]*\d){5,}\)?(,? ?(?i:x|ext\.?|#) ?\d+)?"
_HANDLE = r"@[\pL\pM\pN_][\pL\pM\pN_.\-]*(@[\pL\pN.\-]+)?"
_HARMLESS = rf"^\s*({_NUMBER}|{_PHONE}|{_HANDLE})\s*$"


def _joined(*parts: Any, by: str = "") -> Any:
    texts = [pa.scalar(part, _TEXT) if isinstance(part, str) else part for part in (*parts, by)]
    return pc.binary_join_element_wise(*texts)


def as_text(column: Any) -> Any:
    """Each value as it is written, before any quoting."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    kind = column.type
    if pa.types.is_nested(kind) or pa.types.is_duration(kind) or pa.types.is_interval(kind):
        plain_values = jsonable(column.to_pylist(), str)
        texts = [v if v is None or type(v) is str else json.dumps(v) for v in plain_values]
        return pa.array(texts, _TEXT)
    text = column.cast(_TEXT)
    if pa.types.is_floating(kind):
        return pc.replace_substring_regex(text, r"^(-?\d+)$", r"\1.0")
    return text


def _escaped(text: Any) -> Any:
    is_formula = pc.and_not(
        pc.match_substring_regex(text, _FORMULA), pc.match_substring_regex(text, _HARMLESS)
    )
    return pc.if_else(is_formula, _joined("'", text), text)


def _cells(column: Any, escape_formulas: bool) -> Any:
    text, kind = as_text(column), column.type
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    if not (pa.types.is_primitive(kind) or pa.types.is_decimal(kind)):
        text = _escaped(text) if escape_formulas else text
        quoted = _joined('"', pc.replace_substring(text, '"', '""'), '"')
        text = pc.if_else(pc.match_substring_regex(text, _NEEDS_QUOTES), quoted, text)
    return text.fill_null("")


def write_csv(table: Any, file: Any, escape_formulas: bool = False) -> None:
    if not table.num_columns:
        raise ValueError("the table has no columns")
    header = _cells(pa.array(table.column_names, _TEXT), escape_formulas)
    file.write((",".join(header.to_pylist()) + "\n").encode())
    for batch in table.to_batches(1 << 16):
        cells = [_cells(column, escape_formulas) for column in plain(batch).columns]
        lines = _joined(_joined(*cells, by=","), "\n")
        whole = pa.LargeListArray.from_arrays([0, len(lines)], lines)
        file.write(pc.binary_join(whole, pa.scalar("", _TEXT))[0].as_buffer())


def read_csv(data: bytes) -> Any:
    """A column with a quoted cell is text. The types of the others are inferred."""

    def read(text: bytes, types: Any = None) -> Any:
        return pyarrow.csv.read_csv(
            io.BytesIO(text),
            parse_options=pyarrow.csv.ParseOptions(
                newlines_in_values=True, ignore_empty_lines=False
            ),
            convert_options=pyarrow.csv.ConvertOptions(
                column_types=types,
                null_values=[""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
            ),
        )

    bare = re.sub(rb'(?:"[^"]*")+', b"x", data)
    inferred, unit = read(bare).schema.types, "ns" if re.search(rb":\d\d\.\d{9}", bare) else "us"
    header = re.match(rb'(?:"[^"]*"|[^"\n])*\n', data)
    names = read(header[0] if header else data).column_names
    types = [pa.timestamp(unit, t.tz) if pa.types.is_timestamp(t) else t for t in inferred]
    return read(data, dict(zip(names, types, strict=True)))

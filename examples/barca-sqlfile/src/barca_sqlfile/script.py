"""Reading a `.sql` file's text, and the inputs that it declares."""

import re
from typing import NamedTuple

from barca.errors import UsageError

DECLARATION = re.compile(r"\s*--\s*input:(.*)")
TABLE = re.compile(r"\s*(\w+)\s*\((\s*\w+\s*(?:,\s*\w+\s*)*)\)\s*")


class Table(NamedTuple):
    """An input. Its columns are declared, since an input with no rows would not tell them."""

    name: str
    columns: list[str]
    line: int


def decode(file: str, content: bytes) -> str:
    try:
        return content.decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise UsageError("this is not UTF-8", "Save the file as UTF-8.").at(file, line) from None


def tables_of(file: str, text: str) -> list[Table]:
    tables = []
    for number, line in enumerate(text.split("\n"), 1):
        if declared := DECLARATION.match(line):
            table = TABLE.fullmatch(declared[1])
            if not table:
                remedy = "Write one to a line, as in `-- input: orders(region, amount)`."
                raise UsageError("an input needs a name and columns", remedy).at(file, number)
            tables.append(Table(table[1], re.findall(r"\w+", table[2]), number))
    return tables

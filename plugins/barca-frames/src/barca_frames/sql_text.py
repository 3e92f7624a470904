"""Reads SQL text for the files that it names."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from barca.tuples import NamedTuple

_TOKENS = re.compile(
    r"""\s+ | --[^\n]* | (?P<comment> /\* )
    | (?P<text> [eE]'(?:[^'\\]|\\.|'')*' | (?:'[^']*')+ | \$(?P<tag>[^\W\d]\w*|)\$.*?\$(?P=tag)\$ )
    | (?P<name> (?:(?:"[^"]*")+ | \w+) (?:\.(?:(?:"[^"]*")+ | \w+))* )
    | (?P<parameter> \?\d* | \$\w+ )
    | (?P<mark> \|\| | := | => | . )""",
    re.VERBOSE | re.DOTALL,
)
# Wherever it stands, a name with such an ending may be read as a table.
_DATA_FILE = re.compile(
    r"[^\n]*\.(csv|tsv|parquet|json|jsonl|ndjson|xlsx|avro|arrows?|db|ddb|duckdb|sqlite3?)(\.gz|\.zst)?",
    re.IGNORECASE,
)
_READER = re.compile(
    r"(\w+\.)*(read_\w+|st_read\w*|\w+_scan|parquet_\w+|iceberg_\w+|sniff_csv|sqlite_attach)"
)
_COMMENT_MARK = re.compile(r"/\*|\*/")
_QUOTED = re.compile(r'(?:"[^"]*")+')
READ, LIST, WRITE, ATTACH = "read", "list", "write", "attach"


class Token(NamedTuple):
    kind: str  # text, name, mark, or value for a parameter that is not text.
    value: Any  # Without quotes.
    source: str

    @property
    def word(self) -> str:
        return self.source.lower() if self.kind in ("name", "mark") else ""


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(literal, value))}]"
    return str(value) if type(value) is int else "'" + str(value).replace("'", "''") + "'"


def _unquoted(source: str) -> str:
    if source[0] == "$":
        return source[source.index("$", 1) + 1 : source.rindex("$", 0, -1)]
    if source[0] in "eE":
        return re.sub(r"\\(.)", r"\1", source[2:-1]).replace("''", "'")
    return source[1:-1].replace("''", "'")


def _matches(sql: str) -> Iterator[re.Match[str]]:
    """All but the comments, which nest."""
    place = depth = 0
    while match := (_COMMENT_MARK if depth else _TOKENS).search(sql, place):
        place = match.end()
        if depth or match["comment"]:
            depth += 1 if match[0] == "/*" else -1
        else:
            yield match


def statements(sql: str, parameters: Any = ()) -> list[list[Token]]:
    """Each statement's tokens, with the parameters filled in."""
    named = parameters.items() if isinstance(parameters, Mapping) else ()
    given = {str(name).lower(): value for name, value in named}
    if isinstance(parameters, list | tuple):
        given = {str(place): value for place, value in enumerate(parameters, 1)}
    found: list[list[Token]] = [[]]
    unnamed = 0
    for match in _matches(sql):
        kind, source = match.lastgroup, match[0]
        if kind == "text":
            found[-1].append(Token(kind, _unquoted(source), source))
        elif kind == "parameter":
            unnamed += source == "?"
            value = given.get(source[1:].lower() or str(unnamed))
            value = os.fspath(value) if isinstance(value, os.PathLike) else value
            found[-1].append(Token("text" if isinstance(value, str) else "value", value, ""))
        elif source == ";":
            found.append([])
            unnamed = 0
        elif kind:
            bare = _QUOTED.sub(lambda quoted: quoted[0][1:-1].replace('""', '"'), source)
            found[-1].append(Token(kind, bare, source))
    return [tokens for tokens in found if tokens]


def names(tokens: Sequence[Token]) -> set[str]:
    """Every keyword and each part of every name, in lower case."""
    whole = {token.value.lower() for token in tokens if token.kind == "name"}
    return whole.union(*[name.split(".") for name in whole])


def _arguments(tokens: Sequence[Token], start: int, only_first: bool) -> Sequence[Token]:
    depth = 0
    for end in range(start, len(tokens)):
        word = tokens[end].word
        depth += (word in ("(", "[", "{")) - (word in (")", "]", "}"))
        if depth < 0 or (only_first and word == "," and not depth):
            return tokens[start:end]
    return tokens[start:]


def _texts(tokens: Sequence[Token]) -> list[str]:
    values = [token.value for token in tokens if token.kind in ("text", "value")]
    values = [
        v.tolist() if type(v).__name__ == "ndarray" and v.dtype.kind in "OU" else v for v in values
    ]
    items = [item for v in values for item in (v if isinstance(v, list | tuple) else [v])]
    return [os.fspath(item) for item in items if isinstance(item, str | os.PathLike)]


def _paths(tokens: Sequence[Token], evaluate: Callable[[str], Any]) -> list[str]:
    """What an expression for one path, or a list of them, stands for."""
    if all(token.kind in ("text", "value") or token.word in ("[", ",", "]") for token in tokens):
        return _texts(tokens)
    if len(tokens) == 1 and tokens[0].source[0] == '"':
        return [tokens[0].value]
    if found := evaluate(" ".join(token.source or literal(token.value) for token in tokens)):
        return _texts([Token("value", found, "")])
    # It depends on something that is not known yet, such as a macro's argument.
    pattern = "".join(
        token.value if token.kind == "text" else "\0" for token in tokens if token.word != "||"
    )
    pattern = re.sub("\0+", "*", pattern)
    return [pattern] if _path_like(pattern) else []


def _path_like(text: str) -> bool:
    return bool(re.search(r"\w\.\w|\*\.\w|\w/", text)) and "\n" not in text


def _destination(tokens: Sequence[Token], word: str) -> int:
    """The place after the first `word` that is outside all brackets, or 0."""
    depth = 0
    for place, token in enumerate(tokens[:-1]):
        depth += (token.word == "(") - (token.word == ")")
        if not depth and token.word == word:
            return place + 1
    return 0


def _target(
    tokens: Sequence[Token], word: str, evaluate: Callable[[str], Any]
) -> tuple[range, list[str]]:
    if not (at := _destination(tokens, word)):
        return range(0), []
    if tokens[at].word == "(":
        inner = _arguments(tokens, at + 1, only_first=False)
        return range(at, at + len(inner) + 1), _paths(inner, evaluate)
    return range(at, at + 1), [str(tokens[at].value)]


def files(tokens: Sequence[Token], evaluate: Callable[[str], Any]) -> Iterator[tuple[str, str]]:
    """(what the statement does, path or pattern), reads first. Where unsure, it names more.

    `evaluate` gives the value of an SQL expression, or None.
    """
    words = [token.word for token in tokens]
    if words[0] == "explain":
        yield from files(
            tokens[2 if words[1:2] == ["analyze"] else 1 :] or [Token("", "", "")], evaluate
        )
        return
    if words[0] == "attach":
        yield from [(ATTACH, text) for text in _texts(tokens)[:1]]
        return
    skipped, written = range(0), []
    if words[0] == "export":
        skipped, written = range(len(tokens)), _texts(tokens)[:1]
    elif words[0] == "copy" and words[1:2] != ["from"]:
        skipped, written = _target(tokens, "to", evaluate)
        yield from [(READ, path) for path in _target(tokens, "from", evaluate)[1]]
    elif words[0] == "import" or "file_search_path" in words:
        yield from [(READ, path) for text in _texts(tokens) for path in text.split(",") if path]
    elif words[0] == "execute" or words[:2] == ["set", "variable"]:
        yield from [(READ, text) for text in _texts(tokens) if _path_like(text)]
    elif words[0] in ("insert", "update", "delete") and words.count("from") == (
        words[0] == "delete"
    ):
        if not {"using", "select"} & {*words}:
            return  # Its values are data, even if they look like the names of files.
    done = 0
    for place, token in enumerate(tokens):
        word = words[place]
        if place in skipped or place < done:
            continue
        if token.kind != "name" or words[place + 1 : place + 2] != ["("]:
            if (
                token.kind in ("text", "name")
                and token.source
                and _DATA_FILE.fullmatch(token.value)
            ):
                yield READ, token.value
            elif not token.source and words[place - 1] in ("from", "join"):
                yield from [(READ, text) for text in _texts([token])]
        elif _READER.fullmatch(word) or word in ("glob", "query", "query_table"):
            first = _arguments(tokens, place + 2, only_first=True)
            done = place + 2 + len(first) * ("select" not in names(first))
            for path in _paths(first, evaluate):
                if word == "query":
                    yield from [f for inner in statements(path) for f in files(inner, evaluate)]
                elif word != "query_table" or _DATA_FILE.fullmatch(path):
                    yield LIST if word == "glob" else READ, path
        elif words[place - 1] in ("from", "join") and word not in (
            "unnest",
            "json_each",
            "json_tree",
        ):
            arguments = _arguments(
                tokens, place + 2, only_first=False
            )  # Perhaps a macro that reads.
            yield from [(READ, text) for text in _texts(arguments) if _path_like(text)]
    yield from [(WRITE, path) for path in written]

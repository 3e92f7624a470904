"""Which tables some SQL reads and writes. Where the text does not say, that is any table."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from barca.writes import ANY_TABLE, Change

Name = tuple[str, ...]  # In lower case, with its database and schema if the text gives them.
ANY: Name = (ANY_TABLE,)

_PART = r"""(?:"[^"]*")+ | (?:`[^`]*`)+ | \[[^\W\d][\w ]*\] | [^\W\d][\w$]*"""
_TOKENS = re.compile(
    rf"""--[^\n]* | (?P<comment>/\*)
    | (?P<text> [eE]'(?:[^'\\]|\\.|'')*' | (?:'[^']*')+ | \$(?P<tag>[^\W\d]\w*|)\$.*?\$(?P=tag)\$ )
    | (?P<name> (?:{_PART}) (?:\s*\.\s*(?:{_PART} | '[^']*'))* )
    | (?P<mark> [(),;=] )""",
    re.VERBOSE | re.DOTALL,
)
_PARTS = re.compile(f"{_PART} | '[^']*'", re.VERBOSE)
# The bulk of a load, which may be megabytes long and is different each time.
_PLAIN_INSERT = re.compile(r"\s*(?:insert|replace)\b[^';]*?\bvalues\b", re.IGNORECASE)
_MORE_THAN_VALUES = re.compile(r"\bfrom\b|\bdo\s+update\b|;\s*\S", re.IGNORECASE)


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_QUERIES = _words("select from values with ( describe desc summarize table pivot unpivot show")
_CHANGE_NOTHING = _QUERIES | _words(
    "begin start commit end rollback abort savepoint release explain set reset use attach detach "
    "load install pragma export deallocate"
)
_PRAGMAS_THAT_WRITE = _words(
    "journal_mode user_version application_id wal_checkpoint optimize incremental_vacuum auto_vacuum"
)
_BEFORE_A_TABLE = _words("from join using describe desc summarize pivot unpivot table in show")
_ENDS_A_FROM = _words(
    "where group order having limit union intersect except select set window qualify returning"
)
_NOT_NAMES = _ENDS_A_FROM | _words("from values with ( ) , = if lateral only table")
_OBJECTS = _words("table view macro function sequence type")
_CATALOG = re.compile(r"sqlite_(temp_)?(master|schema)|(duckdb|pragma|pg)_\w+|tables")
_OPAQUE = _words("query query_table json_execute_serialized_sql")


class Token:
    __slots__ = ("name", "word")

    def __init__(self, word: str, name: Name = ()) -> None:
        self.word = word  # A keyword or a mark; "" for what is quoted or has several parts.
        self.name = name


class Usage:
    """What some statements do, in their order."""

    def __init__(self) -> None:
        self.steps: list[tuple[Name, Change | None]] = []  # None is a read.
        self.temporary: list[Name] = []
        self.may_write = False  # To the file, if not to a table.
        self.redefines = False  # A view, a trigger or a foreign key.
        self.lists_tables = False
        self.looks_a_table_up = False
        self.triggered: list[Name] = []  # What a trigger that it creates will write.
        self.parents: list[Name] = []  # What its foreign keys refer to.

    @property
    def reads(self) -> list[Name]:
        return [name for name, change in self.steps if change is None]


def usage_of(sql: str) -> Usage:
    if (insert := _PLAIN_INSERT.match(sql)) and not _MORE_THAN_VALUES.search(sql):
        sql = insert[0]
    return _usage_of(sql) if len(sql) < 10_000 else _usage_of.__wrapped__(sql)


@lru_cache(maxsize=512)
def _usage_of(sql: str) -> Usage:
    usage = Usage()
    for tokens in _statements(sql):
        _Statement(tokens, usage).read()
    return usage


def _tokens(sql: str) -> Iterator[Token]:
    place = 0
    while match := _TOKENS.search(sql, place):
        place, source = match.end(), match[0]
        if match["comment"]:
            place = _end_of_comment(sql, place)
        elif match["text"]:  # SQLite takes text as a name where only a name can stand.
            yield Token("", (source[1:-1].replace("''", "'").lower(),))
        elif match["name"]:
            parts = tuple(_unquoted(part) for part in _PARTS.findall(source.lower()))
            yield Token(parts[0] if parts[0] == source.lower() else "", parts)
        elif match["mark"]:
            yield Token(source)


def _end_of_comment(sql: str, start: int) -> int:
    """DuckDB's comments nest and SQLite's do not, so one that never closes ends at the first."""
    depth, marks = 1, re.compile(r"/\*|\*/").finditer(sql, start)
    for mark in marks:
        if not (depth := depth + (1 if mark[0] == "/*" else -1)):
            return mark.end()
    return first + 2 if (first := sql.find("*/", start)) >= 0 else len(sql)


def _unquoted(part: str) -> str:
    return part[1:-1].replace(part[0] * 2, part[0]) if part[0] in "'\"`[" else part


def _statements(sql: str) -> Iterator[list[Token]]:
    tokens: list[Token] = []
    for token in _tokens(sql):
        is_trigger = token.word == ";" and "trigger" in [first.word for first in tokens[1:3]]
        is_open = (
            is_trigger
            and tokens[0].word == "create"
            and not (tokens[-1].word == "end" and tokens[-2].word == ";")
        )
        if token.word != ";" or is_open:
            tokens.append(token)
        elif tokens:
            yield tokens
            tokens = []
    if tokens:
        yield tokens


class _Statement:
    def __init__(self, tokens: Sequence[Token], usage: Usage) -> None:
        self._tokens, self._usage = tokens, usage
        self._words = [token.word for token in tokens] + ["", "", "", ""]
        self._defined = -1  # The place of the name that a definition is about.
        self._targets: dict[int, Change] = {}  # By the place of the table's name.

    def _name(self, place: int) -> Name:
        is_name = place < len(self._tokens) and self._words[place] not in _NOT_NAMES
        return self._tokens[place].name if is_name else ()

    def _after(self, place: int, optional: str) -> int:
        """The first place from here on that has none of these words."""
        while self._words[place] in optional.split():
            place += 1
        return place

    def read(self) -> None:
        usage, words = self._usage, self._words
        usage.may_write |= words[0] not in _CHANGE_NOTHING or "nextval" in words
        if words[0] == "pragma":
            return self._pragma()
        if words[0] == "export" or words[:2] == ["vacuum", "into"]:
            usage.steps.append((ANY, None))
        elif words[0] == "import" or words[:2] in (["copy", "from"], ["drop", "schema"]):
            usage.steps += [(ANY, None), (ANY, Change.CHANGED)]
        elif words[0] in ("create", "drop", "alter"):
            if not self._definition():
                return None
        self._find_row_changes()
        usage.steps += [(name, None) for name in self._sources()]
        usage.steps += [(self._name(place), change) for place, change in self._targets.items()]
        usage.steps = [(name, change) for name, change in usage.steps if name]
        usage.may_write |= bool(self._targets)
        return None

    def _pragma(self) -> None:
        name = self._name(1)[-1:]
        if name and name[0] in _PRAGMAS_THAT_WRITE:
            self._usage.may_write = True
        self._usage.looks_a_table_up |= name in (
            ("table_info",),
            ("table_xinfo",),
            ("user_version",),
        )
        self._usage.lists_tables |= name in (("table_list",), ("show_tables",))

    def _definition(self) -> bool:
        """Take in a `create`, `drop` or `alter`. False if the rest of it is not run now."""
        usage, words = self._usage, self._words
        kind = self._after(1, "or replace temp temporary virtual unique recursive")
        place = self._defined = self._after(kind + 1, "if not exists")
        usage.redefines |= words[kind] not in ("table", "index") or "references" in words
        usage.parents += filter(None, [self._name(at + 1) for at in self._places("references")])
        if words[kind] == "trigger":
            self._find_row_changes()
            usage.triggered += filter(None, map(self._name, self._targets))
        if words[kind] not in _OBJECTS:
            return False
        if {"temp", "temporary"} & {*words[:kind]}:
            usage.temporary.append(self._name(place))
        elif words[0] == "create":
            self._targets[place] = Change.ENSURED if place > kind + 1 else Change.REPLACED
        elif words[0] == "drop":
            self._targets[place] = Change.DROPPED
        elif words[place + 1 : place + 3] == ["rename", "to"]:
            old, new = self._name(place), self._name(place + 3)
            usage.steps += [(old, None), (old, Change.DROPPED), (old[:-1] + new, Change.REPLACED)]
        else:
            self._targets[place] = Change.CHANGED
        return True

    def _places(self, word: str) -> list[int]:
        return [place for place, found in enumerate(self._words) if found == word]

    def _find_row_changes(self) -> None:
        words, conflict = self._words, "or replace ignore abort fail rollback"
        for place, word in enumerate(words[: len(self._tokens)]):
            if word in ("insert", "replace", "merge"):
                if words[into := self._after(place + 1, conflict)] == "into":
                    overwrites = "replace" in words[place:into] or "update" in words[into:]
                    is_added = word == "insert" and not overwrites
                    self._targets[into + 1] = Change.ADDED if is_added else Change.CHANGED
            elif word == "update" and words[place - 1] not in ("do", "on", "then", "for"):
                if words[place + 1] not in ("of", "on", "set"):
                    self._targets[self._after(place + 1, conflict)] = Change.CHANGED
            elif word == "delete" and words[place + 1] == "from":
                is_partial = "where" in words[place:]
                self._targets[place + 2] = Change.PRUNED if is_partial else Change.REPLACED
            elif word == "truncate" and not place:
                self._targets[self._after(1, "table")] = Change.REPLACED
            elif word == "copy" and not place and self._name(1):
                way = next((found for found in words if found in ("from", "to")), "")
                if way == "from":
                    self._targets[1] = Change.ADDED
                else:
                    self._usage.steps.append((self._name(1), None))

    def _sources(self) -> Iterator[Name]:
        """The names that stand where a table can, less the statement's own common expressions."""
        words, usage = self._words, self._usage
        own = {self._name(at - 1) for at in self._places("as") if self._is_subquery(at + 1)}
        own -= set(map(self._name, self._targets))
        in_from = [False]  # For each open bracket.
        for place, word in enumerate(words[: len(self._tokens)]):
            before = words[place - 1] if place else ""
            starts_a_table = (before in _BEFORE_A_TABLE and before != "desc") or (
                before in (",", "(") and in_from[-1]
            )
            if word == "(":
                in_from.append(starts_a_table and before not in ("in", "using"))
            elif word == ")":
                in_from = in_from[:-1] or [False]
            elif word in ("from", "join") or word in _ENDS_A_FROM:
                in_from[-1] = word in ("from", "join")
            if word in _OPAQUE and words[place + 1] == "(":
                yield ANY
            is_target = place in self._targets or place == self._defined
            if not starts_a_table or is_target or not (name := self._name(place)):
                continue
            if _CATALOG.fullmatch(name[-1]) or name[0] in ("information_schema", "pg_catalog"):
                is_lookup = self._names_one_table()
                usage.looks_a_table_up |= is_lookup
                usage.lists_tables |= not is_lookup
            # `with orders as (select * from orders)` reads the table too.
            if name not in own or self._is_inside_own_definition(name, place):
                yield name

    def _is_subquery(self, place: int) -> bool:
        return self._words[self._after(place, "not materialized")] == "("

    def _is_inside_own_definition(self, name: Name, place: int) -> bool:
        start = next(at for at in self._places("as") if self._name(at - 1) == name)
        depths = [(word == "(") - (word == ")") for word in self._words[start:place]]
        closed = any(sum(depths[: at + 1]) == 0 for at, depth in enumerate(depths) if depth < 0)
        return not closed

    def _names_one_table(self) -> bool:
        named = ("name", "tbl_name", "table_name")
        return any(
            self._name(at - 1)[-1:] in [(word,) for word in named] for at in self._places("=")
        )

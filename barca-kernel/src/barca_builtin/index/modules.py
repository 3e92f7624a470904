"""One source file as a list of statements. After an edit, only the edited ones are parsed."""

from __future__ import annotations

import ast
import codecs
import re
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib.util import decode_source
from typing import Any

from barca.digests import digest
from barca.errors import UsageError
from barca.nodes import check_count
from barca_builtin.index.syntax.code import is_main_guard
from barca_builtin.index.syntax.forms import OTHER
from barca_builtin.index.syntax.reader import Reader
from barca_builtin.index.syntax.scopes import Api

Chunks = dict[str, list[dict[str, Any]]]  # The statements of each piece of text, by its digest.
_DEFINITION = re.compile(r"\n(?=@|def |async def |class )")
_UTF_16 = codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE  # As PowerShell's `>` saves a file.


class Statement:
    """Names are dotted chains, such as `helpers.clean`, that start with a module-level name."""

    __slots__ = ("__dict__", "chunk", "module", "offset")

    module: Module
    chunk: str  # A digest of the piece of text that it was read from.
    offset: int  # Lines before its chunk. `top`, `start` and `end` count from there.
    top: int
    start: int  # After Barca's own decorators.
    end: int
    form: str = OTHER
    digest: str = ""  # Without comments, layout, docstrings, Barca's decorators, or its own name.
    doc: str = ""  # Digest of its docstrings.

    binds: tuple[str, ...] = ()
    imports: tuple[tuple[str, str], ...] = ()  # (name or "*", dotted target).
    loads: tuple[str, ...] = ()  # The modules that it imports when it runs.
    lazy_loads: tuple[str, ...] = ()  # Those that its functions import.

    uses: tuple[str, ...] = ()
    peeks: tuple[str, ...] = ()  # Those uses that only ever look inside, as `X[key]` does.
    calls: tuple[str, ...] = ()
    mutates: bool = False  # It stores into an object, or calls something that cannot be followed.
    stores: tuple[str, ...] = ()  # What it assigns into, as in `helpers.LIMIT = 5`.
    # The same for the part that runs at import, which leaves out the bodies of functions.
    uses_now: tuple[str, ...] = ()
    calls_now: tuple[str, ...] = ()
    mutates_now: bool = False
    bare: tuple[str, ...] = ()  # What it calls or stores into there, and binds nothing by.
    # For a decorator: (uses, calls, mutates) without the wrapper that it returns.
    setup: tuple[tuple[str, ...], tuple[str, ...], bool] | None = None

    creates: bool = False  # What it binds may be a new, mutable object.
    defers: bool = False  # It holds a function or a generator, which may run at any later time.
    ambient: bool = False  # It changes process-wide state, such as the environment.
    drives: bool = False  # It calls `barca.get` or its kin itself.
    wild: bool = False  # It reaches names that it does not spell, as with `globals()`.
    reflects: tuple[str, ...] = ()  # Which of `__file__`, `__name__` and `__doc__` it uses.

    value: Any = None  # For `NAME = ...`: the expression, as `syntax.expressions` holds it.
    decorators: tuple[tuple[int, Any], ...] = ()  # (line, expression) of Barca's own.
    wrapped: bool = False  # It has other decorators too.
    signature: tuple[tuple[str, ...], tuple[str, ...], bool] = ((), (), False)
    annotations: tuple[tuple[str, str], ...] = ()  # Under `batch=`: its parameters', as text.
    declares: bool = False  # It uses the node API other than to decorate a top-level function.

    def __init__(self, facts: dict[str, Any], module: Module, chunk: str, offset: int) -> None:
        """It holds only the facts that differ from the defaults, as the reader and the cache do."""
        self.__dict__, self.module, self.chunk, self.offset = facts, module, chunk, offset

    @property
    def first_line(self) -> int:
        return self.offset + self.top

    @property
    def last_line(self) -> int:
        return self.offset + self.end

    @property
    def source(self) -> str:
        return "\n".join(self.module.lines[self.first_line - 1 : self.last_line])

    @property
    def label(self) -> str:
        name = self.binds[0] if self.binds else self.source.partition("\n")[0].strip()[:40]
        return f"{self.module.file}:{name}"

    def __repr__(self) -> str:
        """It stands in for its function in a decorator's arguments, which errors quote."""
        return self.label.partition(":")[2]


class Module:
    """A project file, or a namespace package, which is a folder and has no statements."""

    def __init__(self, path: str, file: str) -> None:
        self.path = path
        self.file = file
        self.text = ""
        self.statements: list[Statement] = []
        self.guards: list[Statement] = []  # Those under `if __name__ == "__main__":`.
        self.binders: dict[str, list[Statement]] = {}
        self.stars: list[str] = []
        self.chunks: Chunks = {}
        self.error: UsageError | None = None
        self.has_nodes = False
        self._lines: list[str] | None = None

    @property
    def lines(self) -> list[str]:
        if self._lines is None:
            self._lines = self.text.split("\n")
        return self._lines

    @property
    def package_folder(self) -> str | None:
        if self.path.endswith(".py"):
            return self.path[:-12] if self.path.endswith("/__init__.py") else None
        return self.path

    def parse(self, source: bytes, decorators: Iterable[str], known: Chunks) -> None:
        if len(source) > 1 << 20:  # Refuse too many nodes before the time goes into parsing them.
            check_count(len(re.findall(rb"\n@(?:barca\.)?(?:asset|task|sensor)\b", source)))
        try:
            self.text = decode_source(source)
            # The worker's compiler gives the warnings.
            with warnings.catch_warnings(action="ignore"), room_to_recurse():
                try:
                    self._read(_pieces(self.text), Api(decorators), known)
                except SyntaxError:  # A piece may have been cut inside a string.
                    self._read([self.text], Api(decorators), known)
        except (SyntaxError, ValueError, RecursionError) as error:
            self.statements = []
            cause = f"{type(error).__name__}: {getattr(error, 'msg', error)}"
            problem = UsageError(cause, "Correct the file, so that Python can import it.")
            if source.startswith(_UTF_16):
                problem = UsageError("Python cannot read UTF-16", "Save the file as UTF-8.")
            self.error = problem.at(self.file, getattr(error, "lineno", None))
        self.has_nodes = any(each.decorators or each.declares for each in self.statements)
        for statement in self.statements:
            for name in statement.binds:
                self.binders.setdefault(name, []).append(statement)
            if statement.imports:
                self.stars += [target for name, target in statement.imports if name == "*"]

    def _read(self, pieces: Iterable[str], api: Api, known: Chunks) -> None:
        self.statements, self.guards, self.chunks, offset = [], [], {}, 0
        for piece in pieces:
            key = digest(api.state, piece)
            found = known.get(key)
            self.chunks[key] = chunk = []
            for facts in _statements(piece, self.file, api) if found is None else found:
                chunk.append(facts)
                statement = Statement(facts, self, key, offset)
                if "guarded" in facts:
                    self.guards.append(statement)
                else:
                    api.update(facts)
                    self.statements.append(statement)
            offset += piece.count("\n") + 1


def searchable(source: bytes) -> bytes:
    """A file's bytes, such that ASCII words can be found in them."""
    return source.replace(b"\0", b"") if source.startswith(_UTF_16) else source


@contextmanager
def room_to_recurse() -> Iterator[None]:
    """Each `elif` and each `+` is a level of the syntax tree, and several frames of the reader."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(raised := max(limit, 30_000))
    try:
        yield
    finally:
        if sys.getrecursionlimit() == raised:
            sys.setrecursionlimit(limit)


def _pieces(text: str) -> Iterator[str]:
    """Cut before each definition. If every piece parses, the whole parses the same way."""
    decorators = ""
    for piece in _DEFINITION.split(text):
        if piece.startswith("@"):
            decorators += piece + "\n"
        else:
            yield decorators + piece
            decorators = ""
    if decorators:
        yield decorators


def _statements(text: str, file: str, api: Api) -> Iterator[dict[str, Any]]:
    for node in ast.parse(text, file).body:
        parts = [node]
        if isinstance(node, ast.If) and is_main_guard(node):
            parts = node.orelse
            yield from ({**Reader(api).statement(part), "guarded": True} for part in node.body)
        for part in parts:
            facts = Reader(api).statement(part)
            if not isinstance(part, ast.Pass | ast.Expr) or "bare" in facts:
                yield facts
            elif "doc" in facts:
                yield {**facts, "binds": ("__doc__",)}

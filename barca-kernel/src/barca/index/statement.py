"""What is known about one top-level statement, without running it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from barca.model import Record

if TYPE_CHECKING:
    from barca.index.modules import Module

DEF, CLASS, IMPORT, OTHER = "def", "class", "import", "other"
IMPORTED = ":"  # Starts a chain that names a module itself, as after an import inside a function.
VARIABLE = ".!"  # Ends a chain that counts only if it names a variable.


class Statement(Record):
    """Names are dotted chains, such as `helpers.clean`, that start with a module-level name."""

    module: Module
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
    keeps: bool = False  # It may remember values from one call to the next.
    keeps_in: tuple[str, ...] = ()  # It does if one of these is an object of the project.
    keeps_in_instance: bool = False  # A class whose instances may.
    drives: bool = False  # It calls `barca.get` or its kin itself.
    wild: bool = False  # It reaches names that it does not spell, as with `globals()`.
    reflects: tuple[str, ...] = ()  # Which of `__file__`, `__name__` and `__doc__` it uses.

    value: Any = (
        None  # For `NAME = ...`: the expression, as `barca.index.syntax.expressions` holds it.
    )
    decorators: tuple[tuple[int, Any], ...] = ()  # (line, expression) of Barca's own.
    wrapped: bool = False  # It has other decorators too.
    signature: tuple[tuple[str, ...], tuple[str, ...], bool] = ((), (), False)
    declares: bool = False  # It uses the node API other than to decorate a top-level function.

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

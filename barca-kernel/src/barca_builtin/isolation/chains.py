"""The dotted names, such as `np.random.seed`, by which compiled code reaches outside itself."""

from __future__ import annotations

import dis
from collections.abc import Iterator, Mapping
from enum import StrEnum
from functools import cache
from types import CodeType

from barca.tuples import NamedTuple


class Start(StrEnum):
    GLOBAL = "global"  # Or a built-in.
    CLOSURE = "closure"
    IMPORT = "import"  # The first name is that of a module, and may have dots.
    OBJECT = "object"  # Anything else. Only the names of its attributes are known.


class Chain(NamedTuple):
    start: Start
    names: tuple[str, ...]
    is_assigned: bool = False  # Its last name is.

    def then(self, name: str, is_assigned: bool = False) -> Chain:
        return Chain(self.start, (*self.names, name), is_assigned)


_OBJECT = Chain(Start.OBJECT, ("",))
_READS_ATTRIBUTE = ("LOAD_ATTR", "LOAD_METHOD")
_CHANGES_ATTRIBUTE = ("STORE_ATTR", "DELETE_ATTR")
_BETWEEN_PARTS = ("EXTENDED_ARG", "COPY", "NOP")


def chains_of(code: CodeType) -> tuple[Chain, ...]:
    """With those of the functions inside it."""
    is_closed = not (code.co_names or code.co_freevars or CodeType in map(type, code.co_consts))
    return () if is_closed else _distinct(code)


@cache
def _distinct(code: CodeType) -> tuple[Chain, ...]:
    closure = {name: Chain(Start.CLOSURE, (name,)) for name in code.co_freevars}
    return tuple(dict.fromkeys(_chains(code, closure)))


def _chains(code: CodeType, outer: Mapping[str, Chain]) -> Iterator[Chain]:
    """`outer` says what the variables of the scopes around it stand for."""
    instructions = [i for i in dis.get_instructions(code) if i.opname not in _BETWEEN_PARTS]
    variables = {name: outer[name] for name in code.co_freevars if name in outer}
    variables |= _imported(instructions)
    current: Chain | None = None
    for instruction in instructions:
        operation, name = instruction.opname, instruction.argval
        if operation in _READS_ATTRIBUTE:
            current = (current or _OBJECT).then(name)
            continue
        if operation in _CHANGES_ATTRIBUTE:
            current = (current or _OBJECT).then(name, is_assigned=True)
        if current:
            yield current
        current = None
        if operation in ("LOAD_GLOBAL", "LOAD_NAME"):
            current = Chain(Start.GLOBAL, (name,))
        elif operation in ("STORE_GLOBAL", "DELETE_GLOBAL"):
            yield Chain(Start.GLOBAL, (name,), is_assigned=True)
        elif operation in ("STORE_DEREF", "DELETE_DEREF"):
            if name in variables and variables[name].start is Start.CLOSURE:
                yield variables[name]._replace(is_assigned=True)
        elif "LOAD_FAST" in operation or operation == "LOAD_DEREF":
            *others, last = _names(instruction)
            if operation.startswith("LOAD"):
                yield from (variables[other] for other in others if other in variables)
            current = variables.get(last)
        elif isinstance(name, CodeType):
            yield from _chains(name, variables)


def _names(instruction: dis.Instruction) -> tuple[str, ...]:
    """From Python 3.13, one instruction may deal with two variables."""
    names = instruction.argval
    return names if isinstance(names, tuple) else (names,)


def _imported(instructions: list[dis.Instruction]) -> dict[str, Chain]:
    """What the `import` statements inside a function bind."""
    found: dict[str, Chain] = {}
    module = value = _OBJECT
    has_members = False
    for place, instruction in enumerate(instructions):
        operation, name = instruction.opname, instruction.argval
        if operation == "IMPORT_NAME":
            level, members = (before.argval for before in instructions[place - 2 : place])
            has_members = bool(members)
            bound = "." * level + (name if has_members else name.partition(".")[0])
            module = value = Chain(Start.IMPORT, (bound,))
        elif operation == "IMPORT_FROM":  # `import a.b.c as d` goes down by it, too.
            value = (module if has_members else value).then(name)
        elif operation.startswith("STORE_") and value is not _OBJECT:
            variable = _names(instruction)[0]
            # One name for two modules stands for either, as a whole.
            is_ambiguous = found.get(variable, value) != value
            found[variable] = Chain(Start.GLOBAL, ("__import__",)) if is_ambiguous else value
            value = _OBJECT
    return found

"""Changes to the interpreter that last as long as a runtime does."""

from __future__ import annotations

from contextlib import ExitStack


def patch(stack: ExitStack, owner: object, name: str, replacement: object) -> None:
    """Set an attribute until the stack ends."""
    stack.callback(setattr, owner, name, getattr(owner, name))
    setattr(owner, name, replacement)

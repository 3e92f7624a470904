"""What a command line names. Where no supervisor sees a program's calls, this is all that is known."""

from __future__ import annotations

import os
import re
import shlex
from glob import glob, has_magic
from itertools import pairwise

from . import kinds
from .folders import names_in
from .journal import status_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from .listener import Listener

_SHELLS = frozenset({"sh", "ash", "bash", "dash", "ksh", "zsh"})
_PLAUSIBLE = re.compile(r"[\w./][^\n]{0,254}")
# A shell sets these for itself, or they differ from one terminal to the next.
_SHELL_STATE = frozenset({"PWD", "OLDPWD", "RANDOM", "SECONDS", "PPID", "SHLVL", "LINENO", "_"})


def _script(words: Sequence[str]) -> str | None:
    """The text after a shell's `-c`."""
    if os.path.basename(words[0]) in _SHELLS:
        for option, text in pairwise(words[1:]):
            if re.fullmatch("-[a-z]*c", option):
                return text
    return None


def variables_in(words: Sequence[str]) -> set[str]:
    return variables_in_script(_script(words) or "")


def variables_in_script(text: str) -> set[str]:
    return set(re.findall(r"\$\{?([A-Za-z_]\w*)", text, re.ASCII)) - _SHELL_STATE


def _named(words: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each word that may be a path, after the word before it."""
    if (script := _script(words)) is not None:
        lexer = shlex.shlex(script, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        try:
            words = ["", *lexer]
        except ValueError:  # A quote is left open, as in a here-document.
            words = ["", *script.split()]
    for before, word in pairwise(words):
        for text in {word, word.partition("=")[2], word.removeprefix("@")}:
            if has_magic(text) or _PLAUSIBLE.fullmatch(text):
                yield before if script else "", text


def report_paths(listener: Listener, words: Sequence[str], folder: str) -> None:
    scope, is_script = listener.scope, _script(words) is not None
    for before, text in _named(words):
        if not (path := scope.counted_for_native_code(os.path.join(folder, text))):
            continue
        if before in (">", ">>", ">|", "&>"):
            listener.note("wrote", path, before != ">>", before == ">>", status_of(path))
        elif is_script and has_magic(text):
            listener.note("read", kinds.GLOB, path.removeprefix(scope.root + os.sep))
            for match in glob(path):
                _report(listener, match)
        elif not has_magic(text) or os.path.exists(path):
            _report(listener, path)


def _report(listener: Listener, path: str) -> None:
    scope = listener.scope
    if not os.path.isdir(path):
        if os.path.isfile(path) or scope.is_inside(path):
            listener.note("named", path, status_of(path))
    elif scope.is_inside(path) and path != scope.root:  # `.` more often means "work here".
        listener.note("named", path, status_of(path))
        for inside, _, names in os.walk(path):
            listener.note("listed", None, inside, names_in(inside))
            for file in [os.path.join(inside, name) for name in names]:
                listener.note("named", file, status_of(file))

"""A command's arguments: the common options, the help page, and errors that name a remedy."""

from __future__ import annotations

import argparse
import os
import sys
from itertools import pairwise
from typing import TYPE_CHECKING, NoReturn

from barca import Kernel, console
from barca.errors import UsageError, did_you_mean

if TYPE_CHECKING:
    from barca.protocols import Command
    from barca_cli.remote.server import Server

PARTS = ("executor", "store", "artifacts")
_NOT_BUILT = ("--server", "--expires", "--groups", "--sample", "--reconcile")
# Barca has no translations, and looking for some would add a millisecond to every command.
argparse._ = str  # type: ignore[attr-defined]


def _formatter(prog: str) -> argparse.HelpFormatter:
    # Left to itself, argparse imports shutil to measure the terminal, on every start.
    return argparse.RawDescriptionHelpFormatter(prog, max_help_position=28, width=88)


class Parser(argparse.ArgumentParser):
    def __init__(self, name: str, command: Command[Kernel]) -> None:
        super().__init__(
            f"barca {name}", "", command.help + ".", formatter_class=_formatter, allow_abbrev=False
        )
        command.configure(self)
        add = self.add_argument_group("common options").add_argument
        add("--json", action="store_true", help="print JSON (the default when piped)")
        add("--pretty", action="store_true", help="print for people (the default on a terminal)")
        add("--env", metavar="NAME", help="use this environment's own results and history")
        for part in PARTS:
            add(f"--{part}", metavar="NAME", help=f"in place of `{part}` in barca.toml")
        add("--local", action="store_true", help=argparse.SUPPRESS)  # It is the default.
        self.usage = self.usage or self._short_usage()

    def _short_usage(self) -> str:
        words = ["%(prog)s"]
        for action in self._get_positional_actions():
            name = action.metavar or action.dest.upper()
            shapes = {"?": f"[{name}]", "*": f"[{name} ...]", "+": f"{name} ..."}
            words.append(shapes.get(str(action.nargs), str(name)))
        return " ".join([*words, "[options]"])

    def error(self, message: str) -> NoReturn:
        flags = [word.partition("=")[0] for word in message.split() if word.startswith("--")]
        hint = ""
        if message.startswith("unrecognized") and flags:
            if flags[0] in _NOT_BUILT:
                raise UsageError(f"{flags[0]} is not supported", "Run the command without it.")
            hint = did_you_mean(flags[0], self._option_string_actions)
        raise UsageError(message, f"{hint}See `{self.prog} --help`.")

    def _with_server_url(self, words: list[str]) -> list[str]:
        """The word after `--server` may be a target, so it is its value only if it is an address."""
        for word, following in pairwise(words):
            if (word, following) == ("--server", "") or "--server=" in (word, following):
                self.error("--server is empty")  # A shell variable that was not set, probably.
        return [
            "--server=" if word == "--server" and not _is_address(following) else word
            for word, following in pairwise([*words, ""])
        ]

    def read(self, words: list[str]) -> argparse.Namespace:
        """`json` says how to print, and `json_flag` whether JSON was asked for by name."""
        takes_server = "--server" in self._option_string_actions
        arguments = self.parse_intermixed_args(
            self._with_server_url(words) if takes_server else words
        )
        output = getattr(arguments, "output", None)
        as_json = arguments.json or output == "json" or bool(getattr(arguments, "fields", None))
        pretty = arguments.pretty or output == "pretty"
        if as_json and pretty:
            self.error("both JSON (--json, --fields) and --pretty were asked for")
        for name in ("env", *PARTS):
            if getattr(arguments, name) == "":  # A shell variable that was not set, probably.
                self.error(f"--{name} is empty")
        arguments.json_flag, arguments.json = as_json, _is_json(as_json, pretty)
        return arguments


def _is_address(word: str) -> bool:
    """`host:8274` counts, so that its error is about the URL."""
    return "://" in word or (word.partition("/")[0].rpartition(":")[2].isdecimal() and ":" in word)


def add_server(parser: argparse.ArgumentParser) -> None:
    help = "on this `barca serve`; by default BARCA_SERVER, or [server] url"
    parser.add_argument("--server", nargs="?", const="", metavar="URL", help=help)


def server_of(kernel: Kernel, arguments: argparse.Namespace) -> Server | None:
    if arguments.server is None:
        return None
    from barca_cli.remote.server import Server

    return Server(kernel.config, arguments)


def targets_and_paths(kernel: Kernel, arguments: argparse.Namespace) -> tuple[list[str], list[str]]:
    """A node may have the name of a file, such as the one that it writes, and then it is meant."""

    def is_node(word: str) -> bool:
        try:
            return word in kernel.graph().nodes
        except UsageError:  # Naming a file is the way around another that is broken.
            return False

    return console.targets_and_paths(arguments.words, is_node)


def wants_json(words: list[str]) -> bool:
    """For an error, which may be that the words cannot be parsed."""
    words = [part for word in words for part in word.split("=", 1)]
    given = {*words, *(f"--{b}" for a, b in pairwise(words) if a in ("-o", "--output", "--format"))}
    return _is_json(not given.isdisjoint(("--json", "--fields")), "--pretty" in given)


def _is_json(as_json: bool, pretty: bool) -> bool:
    if as_json or pretty:
        return as_json
    chosen = os.environ.get("BARCA_OUTPUT")
    return chosen == "json" if chosen else not sys.stdout.isatty()

"""Finds the subcommand, runs it, and turns any error into one message and an exit code."""

from __future__ import annotations

import json
import os
import signal
import sys
from argparse import Namespace
from contextlib import suppress

import barca
from barca import Kernel, console
from barca.config import Config
from barca.errors import BarcaError, Cancelled, StorageError, UsageError, unknown
from barca.plugins import Plugins
from barca_cli import streams
from barca_cli.parser import PARTS, Parser, wants_json

HOOK = "barca_commands"
# Commands of the Rust implementation, and what stands for each here.
_ELSEWHERE = {
    "docs": "See `barca COMMAND --help`, and the docs folder of the repository.",
    "state": "Use `barca backup` and `barca restore`.",
    "queue": "See `barca history --status pending,running`.",
}
_OVERVIEW = """\
Barca runs a graph of Python functions, and never does the same work twice.

usage: barca COMMAND [options]

{commands}

to begin:
  barca init                 write an example project here
  barca get                  bring every asset up to date
  barca COMMAND --help       see a command's options and examples

Piped output is JSON. Exit codes: 0 success, 1 a step failed, 2 usage,
3 Barca or its storage failed, 130 cancelled."""


def command_names(plugins: Plugins) -> list[str]:
    """This package's own come first."""
    entries = sorted(plugins.entries, key=lambda entry: entry.target != __package__)
    return [name for entry in entries for name in entry.hooks.get(HOOK, ())]


def open_kernel(
    arguments: Namespace, config: Config | None = None, plugins: Plugins | None = None
) -> Kernel:
    """The settings and the plugins are read afresh unless they are given."""
    config = config if config and not arguments.env else Config(env=arguments.env)
    config.may_fork = True
    for part in PARTS:
        setattr(config, part, getattr(arguments, part) or getattr(config, part))
    return Kernel(config, plugins=plugins or ())


def _no_such_command(name: str, commands: list[str]) -> UsageError:
    if name.startswith("-"):
        return UsageError(f"{name} comes before any command", f"Write `barca COMMAND {name}`.")
    if name in _ELSEWHERE:
        return UsageError(f"`barca {name}` is not supported", _ELSEWHERE[name])
    return unknown("command", name, commands)


def run(words: list[str]) -> int:
    if words[:1] in (["-V"], ["--version"], ["version"]):
        print(f"barca {barca.__version__}")
        return 0
    if (output := os.environ.get("BARCA_OUTPUT")) not in (None, "", "json", "pretty"):
        raise unknown("BARCA_OUTPUT", str(output), ("json", "pretty"))
    config = Config()
    plugins = Plugins.find(config.disabled)
    if not words or words[0] in ("-h", "--help", "help"):
        if len(words) < 2:
            lines = [f"  {n:12}{plugins.named(HOOK, n).help}" for n in command_names(plugins)]
            print(_OVERVIEW.format(commands="\n".join(lines)))
            return 0
        words = [words[1], "--help"]
    commands = plugins.names(HOOK)
    is_file = words[0].endswith(".py") or ("." in words[0] and os.path.isfile(words[0]))
    name, *rest = ["get", *words] if is_file and words[0] not in commands else words
    if name not in commands:
        raise _no_such_command(name, commands)
    command = plugins.named(HOOK, name)
    arguments = Parser(name, command).read(rest)
    with open_kernel(arguments, config, plugins) as kernel:
        code: int = command.run(kernel, arguments)
        sys.stdout.flush()
        kernel.save_caches()
        return code


def print_error(error: BarcaError, as_json: bool) -> None:
    if as_json:
        print(json.dumps(error.envelope), file=sys.stderr)
        return
    if traceback := error.details.get("traceback"):
        print(console.traceback(traceback, sys.stderr), file=sys.stderr)
    label = console.paint("error:", "red", sys.stderr)
    print(label, console.safe(error.error, lines=True), file=sys.stderr)
    if error.remediation:
        print(console.safe(error.remediation), file=sys.stderr)


def _as_error(error: BaseException) -> BarcaError:
    if isinstance(error, BarcaError):
        return error
    if isinstance(error, KeyboardInterrupt):
        return Cancelled(
            "the command was cancelled", "Run it again; the steps that finished are kept."
        )
    if os.environ.get("BARCA_DEBUG"):
        sys.excepthook(type(error), error, error.__traceback__)
    if isinstance(error, OSError):
        return StorageError(
            str(error), "Check the path, its permissions and the disk's free space."
        )
    remedy = "This is a fault in Barca or in a plugin. BARCA_DEBUG=1 prints the traceback."
    return BarcaError(f"{type(error).__name__}: {error}", remedy)


def main() -> int:
    """Returns the exit code, with nothing left for Python to do as it exits."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.set_int_max_str_digits(0)  # A result may be a number of any length.
    streams.install()
    # Steps in this process and its forks must not see the command: no cache key covers it.
    words, sys.argv[1:] = sys.argv[1:], []
    try:
        code = run(words)
    except SystemExit as done:  # From `--help`.
        code = int(done.code or 0)
    except BaseException as caught:
        for number in (signal.SIGINT, signal.SIGTERM):  # A second Ctrl-C has nothing left to stop.
            signal.signal(number, signal.SIG_IGN)
        error = _as_error(caught)
        code = error.code
        with suppress(OSError):
            sys.stdout.flush()
        with suppress(OSError):
            print_error(error, wants_json(words))
    with suppress(OSError):
        sys.stdout.flush()
        sys.stderr.flush()
    if "atexit" in sys.modules:  # Plugins' libraries may count on theirs.
        sys.modules["atexit"]._run_exitfuncs()
    return code

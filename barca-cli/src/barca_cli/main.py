"""Finds the subcommand, runs it, and turns any error into one message and an exit code."""

from __future__ import annotations

import argparse
import gc
import json
import os
import signal
import sys
from contextlib import suppress
from itertools import pairwise
from typing import Any, NoReturn

import barca
from barca import console
from barca.cache import user_cache
from barca.config import Config
from barca.errors import BarcaError, Cancelled, StorageError, UsageError, did_you_mean, unknown
from barca.installed import Installed
from barca.kernel import Kernel
from barca.plugins import Plugins

HOOK = "barca_commands"
_NOT_BUILT = ("--server", "--batch", "--local")


class Parser(argparse.ArgumentParser):
    def __init__(self, name: str, description: str) -> None:
        # Left to itself, argparse imports shutil to measure the terminal, on every start.
        def formatter(prog: str) -> argparse.HelpFormatter:
            return argparse.RawDescriptionHelpFormatter(prog, max_help_position=30, width=100)

        usage = "%(prog)s [options] [arguments]"
        super().__init__(
            f"barca {name}", usage, description, formatter_class=formatter, allow_abbrev=False
        )

    def error(self, message: str) -> NoReturn:
        flags = [word.partition("=")[0] for word in message.split() if word.startswith("--")]
        hint = ""
        if message.startswith("unrecognized") and flags:
            if flags[0] in _NOT_BUILT:
                raise UsageError(f"{flags[0]} is not supported", "Run the command without it.")
            hint = did_you_mean(flags[0], self._option_string_actions)
        raise UsageError(message, f"{hint}See `{self.prog} --help`.")


def parser_for(name: str, command: Any) -> Parser:
    parser = Parser(name, command.help + ".")
    command.configure(parser)
    common = parser.add_argument_group("common options")
    common.add_argument("--json", action="store_true", help="print JSON (the default when piped)")
    common.add_argument(
        "--pretty", action="store_true", help="print for people (the default on a terminal)"
    )
    common.add_argument(
        "--env", metavar="NAME", help="use this environment's own results and history"
    )
    for part in ("executor", "store", "artifacts"):
        common.add_argument(f"--{part}", metavar="NAME", help=f"in place of `{part}` in barca.toml")
    return parser


def _wants_json(words: list[str]) -> bool:
    flags = {word.partition("=")[0] for word in words}
    chosen = {after for flag, after in pairwise(words) if flag in ("-o", "--output")}
    if flags & {"--json", "--fields"} or "json" in chosen:
        return True
    if "--pretty" in flags or "pretty" in chosen:
        return False
    return {"json": True, "pretty": False}.get(
        os.environ.get("BARCA_OUTPUT", ""), not sys.stdout.isatty()
    )


def _overview(plugins: Plugins) -> str:
    lines = [f"  {name:12}{plugins.named(HOOK, name).help}" for name in _in_order(plugins)]
    return "\n".join(
        [
            "Barca runs a graph of Python functions, and never does the same work twice.",
            "\nusage: barca COMMAND [options]\n",
            *lines,
            "\n`barca COMMAND --help` has the details. Piped output is JSON.",
            "Exit codes: 0 success, 1 a step failed, 2 usage, 3 Barca or its storage failed, 130 cancelled.",
        ]
    )


def _in_order(plugins: Plugins) -> list[str]:
    entries = sorted(plugins.entries, key=lambda entry: entry["name"] != "cli")
    return [name for entry in entries for name in entry["hooks"].get(HOOK, ())]


def run(words: list[str]) -> int:
    if words[:1] in (["-V"], ["--version"], ["version"]):
        print(f"barca {barca.__version__}")
        return 0
    if (output := os.environ.get("BARCA_OUTPUT")) not in (None, "", "json", "pretty"):
        raise unknown("BARCA_OUTPUT", str(output), ("json", "pretty"))
    config = Config()
    plugins = Plugins.find(Installed(user_cache(writable=True)), config.disabled)
    if not words or words[0] in ("-h", "--help", "help"):
        if len(words) < 2:
            print(_overview(plugins))
            return 0
        words = [words[1], "--help"]
    name, *rest = ["get", *words] if words[0].endswith(".py") else words
    if name not in (commands := plugins.names(HOOK)):
        raise unknown("command", name, commands)
    command = plugins.named(HOOK, name)
    arguments = parser_for(name, command).parse_intermixed_args(rest)
    arguments.json_flag, arguments.json = arguments.json, _wants_json(rest)
    if arguments.env:
        config = Config(config.root, arguments.env)
    config.may_fork = True
    for part in ("executor", "store", "artifacts"):
        setattr(config, part, getattr(arguments, part) or getattr(config, part))
    with Kernel(config, plugins=plugins) as kernel:
        code: int = command.run(kernel, arguments)
        sys.stdout.flush()
        kernel.loader.save()
        return code


def report(error: BarcaError, as_json: bool) -> None:
    if as_json:
        print(json.dumps(error.envelope), file=sys.stderr)
        return
    if traceback := error.details.get("traceback"):
        print(console.safe(traceback, lines=True), file=sys.stderr)
    print(
        console.paint("error:", "red", sys.stderr),
        console.safe(error.error, lines=True),
        file=sys.stderr,
    )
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


def main() -> NoReturn:
    # A command makes little garbage with cycles, and collecting would take a fifth of its time.
    # One that stays up turns this back on.
    gc.disable()
    del sys.path[0 : not sys.flags.safe_path]  # The script's folder is no part of the project.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        code = run(sys.argv[1:])
    except SystemExit as done:  # From `--help`.
        code = int(done.code or 0)
    except BrokenPipeError:
        os._exit(128 + signal.SIGPIPE)
    except BaseException as caught:
        error = _as_error(caught)
        report(error, _wants_json(sys.argv[1:]))
        code = error.code
    with suppress(OSError):
        sys.stdout.flush()
        sys.stderr.flush()
    if "atexit" in sys.modules:  # Plugins' libraries may count on theirs.
        sys.modules["atexit"]._run_exitfuncs()
    os._exit(code)  # Taking a large graph apart object by object would only cost time.

"""`barca completion`."""

import re
from argparse import ArgumentParser, Namespace
from contextlib import suppress

from barca import Kernel, console
from barca.errors import BarcaError
from barca_cli.main import HOOK, command_names
from barca_cli.parser import Parser

EXAMPLES = {
    "bash > ~/.local/share/bash-completion/completions/barca": "install it for bash",
    "zsh > ~/.zfunc/_barca": "for zsh, with ~/.zfunc in $fpath",
    "fish > ~/.config/fish/completions/barca.fish": "for fish",
}
_TAKE_NODES = ("words", "node", "target", "refresh", "step")


def configure(parser: ArgumentParser) -> None:
    help = "bash, zsh or fish; the scripts call `nodes`, which prints this project's names"
    parser.add_argument(
        "shell", choices=("bash", "zsh", "fish", "nodes"), metavar="SHELL", help=help
    )
    console.add_examples(parser, EXAMPLES)


def run(kernel: Kernel, arguments: Namespace) -> int:
    print(
        "\n".join(_names(kernel))
        if arguments.shell == "nodes"
        else _script(kernel, arguments.shell)
    )
    return 0


def _names(kernel: Kernel) -> list[str]:
    """A shell expands the words that it is offered, so only plain ones are."""
    with suppress(BarcaError):  # A Tab is no time to report a broken file.
        names = {node.label for node in kernel.graph().nodes.values()}
        return sorted(name for name in names if re.fullmatch(r"\w[\w./-]*", name))
    return []


def _script(kernel: Kernel, shell: str) -> str:
    import shtab

    nodes = shtab.cmd("barca completion nodes 2>/dev/null")
    root = ArgumentParser("barca")
    root.add_argument("--version", action="version", help="print the version")
    commands = root.add_subparsers()
    for name in command_names(kernel.plugins):
        command = kernel.plugins.named(HOOK, name)
        parser = Parser(name, command)
        for action in parser._actions:
            if action.dest in _TAKE_NODES:
                vars(action)["complete"] = nodes
            elif action.dest in ("paths", "folder"):
                vars(action)["complete"] = shtab.FILE
        commands.add_parser(name, help=command.help, parents=[parser], add_help=False)
    return str(shtab.complete(root, shell))

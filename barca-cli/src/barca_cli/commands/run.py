"""`barca run`."""

from argparse import Namespace

from barca.kernel import Kernel
from barca_cli import running

configure = running.configure


def run(kernel: Kernel, arguments: Namespace) -> int:
    running.carry_out(kernel, running.request_for("run", arguments), arguments)
    return 0

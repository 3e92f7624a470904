"""`barca retry`."""

from argparse import ArgumentParser, Namespace

from barca import Kernel, console
from barca_cli import running
from barca_cli.parser import server_of
from barca_views.inquiries import retry_note

EXAMPLES = {
    "": "finish the latest run that did not succeed",
    "6b3904625a8ff234 --dry-run": "see what that run left undone",
}


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("run", nargs="?", metavar="RUN", help="a run's id")
    running.add_output(parser)
    console.add_examples(parser, EXAMPLES)


def run(kernel: Kernel, arguments: Namespace) -> int:
    if server := server_of(kernel, arguments):
        from barca_cli.remote.running import retry_there

        return retry_there(server, arguments)
    request = kernel.control.retry_request(arguments.run)
    if arguments.run is None:
        console.note(retry_note(request))
    running.allow_debugging(kernel, arguments)
    running.carry_out(kernel, request, arguments).check()
    return 0

"""`barca doctor`."""

from argparse import ArgumentParser, Namespace

from barca import Kernel, console
from barca.errors import BarcaError


def configure(parser: ArgumentParser) -> None:
    console.add_paths(parser)
    console.add_examples(parser, {"--pretty": "check the project and every stored result"})


def run(kernel: Kernel, arguments: Namespace) -> int:
    from barca_cli.maintenance.doctor import diagnose

    report = diagnose(kernel, arguments.paths)
    failed = [check for check in report["checks"] if not check["ok"]]
    if arguments.json:
        console.print_json(report)
    else:
        rows = [("ok" if c["ok"] else "failed", c["name"], c["detail"]) for c in report["checks"]]
        console.print_table(("", "CHECK", "DETAIL"), rows, status=0)
    if failed:
        remedies = dict.fromkeys(check["data"].get("remediation") for check in failed)
        raise BarcaError(
            f"doctor found failed checks: {', '.join(check['name'] for check in failed)}",
            " ".join(filter(None, remedies))
            or "Mend what they name, and run `barca doctor` again.",
        )
    return 0

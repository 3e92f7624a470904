"""`barca backup`."""

from argparse import ArgumentParser, Namespace

from barca import Kernel, console


def configure(parser: ArgumentParser) -> None:
    help = "a new or empty folder (default: a new one in .barca/backups/)"
    parser.add_argument("destination", nargs="?", metavar="FOLDER", help=help)
    console.add_examples(parser, {"../nightly": "copy the store to a new folder"})


def run(kernel: Kernel, arguments: Namespace) -> int:
    from barca_cli.maintenance.backup import backup

    report = backup(kernel, arguments.destination)
    if arguments.json:
        console.print_json(report)
    else:
        print(
            f"Copied {report['results']} results and {report['runs']} runs "
            f"({console.size(report['bytes'])}) to {console.safe(report['path'])}"
        )
    if missing := report["missing"]:
        console.note(f"left out {len(missing)} missing or damaged artifacts; see `barca doctor`")
    return 0

"""`barca restore`."""

from argparse import ArgumentParser, Namespace

from barca import Kernel, console


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("source", metavar="FOLDER", help="a folder that `barca backup` made")
    console.add_examples(parser, {"../nightly": "go back to the results in that backup"})


def run(kernel: Kernel, arguments: Namespace) -> int:
    from barca_cli.maintenance.restore import restore

    report = restore(kernel, arguments.source)
    if arguments.json:
        console.print_json(report)
    else:
        print(f"Restored {report['results']} results and {report['runs']} runs.")
        if report["previous"]:
            print(f"The previous ledger is kept at {console.safe(report['previous'])}")
    if missing := report["missing"]:
        console.note(f"{len(missing)} artifacts are missing or damaged; see `barca doctor`")
    return 0

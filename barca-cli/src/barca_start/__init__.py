"""What the `barca` script runs. It is apart from `barca_cli`, so that it comes before any import."""

import gc
import os
import sys


def main() -> None:
    # A command makes little garbage with cycles, and collecting would take a fifth of its time.
    # One that stays up turns this back on.
    gc.disable()
    del sys.path[0 : not sys.flags.safe_path]  # The script's folder is no part of the project.
    for stream in sys.stdin, sys.stdout, sys.stderr:
        if stream is None:  # It is closed, and the next file to be opened would take its place.
            os.open(os.devnull, os.O_RDWR)
    from barca_start.bundle import Bundle

    bundle = Bundle(f"{__spec__.cached}.{sys.hexversion:x}.bundle")
    bundle.install()
    from barca_cli.main import main

    code = main()
    bundle.save()
    os._exit(code)  # Taking a large graph apart object by object would only cost time.

"""What the `barca` script runs. It is apart from `barca_cli`, so that it comes before any import."""

import gc


def main() -> None:
    # A command makes little garbage with cycles, and collecting would take a fifth of its time.
    # One that stays up turns this back on.
    gc.disable()
    from barca_cli.main import main

    main()

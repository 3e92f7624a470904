"""How long a worker's process may take over its exit."""

EXIT_SECONDS = 10.0  # For its exit handlers and threads.


def say_cut_short() -> None:
    from barca.console import note

    note(
        f"a worker's exit handlers or threads had not finished after {EXIT_SECONDS:g} "
        "seconds, and were cut short"
    )

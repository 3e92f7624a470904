"""`barca serve`."""

from __future__ import annotations

import gc
from argparse import ArgumentParser, Namespace

from barca import Kernel, console


def configure(parser: ArgumentParser) -> None:
    console.add_paths(parser)
    add = parser.add_argument
    add("-p", "--port", type=console.count, help="default 8274; 0 picks a free one")
    add("--host", help="default 127.0.0.1; any address but loopback needs a token")
    add("--token-file", metavar="FILE", help="holds the token, in place of BARCA_SERVE_TOKEN")
    add(
        "--read-token-file",
        metavar="FILE",
        help="holds a second token that can only look, in place of BARCA_SERVE_READ_TOKEN",
    )
    add(
        "--allow-host",
        dest="allowed_hosts",
        action="append",
        metavar="NAME",
        help="a name that the server is reached by, as through a proxy",
    )
    add("--root-path", metavar="/PREFIX", help="the path that a proxy serves it under")
    add("--watch", action="store_true", help="load edited, new and removed files at once")
    add("--no-schedule", action="store_true", help="serve requests, and fire no ticks")
    add("--read-only", action="store_true", help="only show: no runs and no ticks")
    add("--timezone", metavar="ZONE", help="for cron: local (default), utc or an IANA name")
    add(
        "--drain-timeout",
        type=float,
        metavar="SECONDS",
        help="how long runs may go on after SIGTERM before they are queued again (default 30)",
    )
    add(
        "--run-timeout",
        dest="run_timeout_seconds",
        type=float,
        metavar="SECONDS",
        help="stop a run that takes longer (default: no limit)",
    )
    add("--max-runs", type=console.count, metavar="N", help="runs at once; the others wait")
    add("--capacity", type=console.count, metavar="N", help="most total weight= of running steps")
    add("--log-format", choices=("console", "json"), help="default console")
    console.add_examples(
        parser,
        {
            "--watch": "serve the project on 127.0.0.1:8274, and follow edits",
            "pipeline.py --timezone utc": "one file's nodes, with cron in UTC",
        },
    )


def run(kernel: Kernel, arguments: Namespace) -> int:
    from barca_serve import logs, server, settings
    from barca_serve.service import Service

    config = kernel.config
    chosen = settings.read(config, arguments)
    config.may_fork = False  # This process is about to have threads.
    config.capacity = chosen.capacity or config.capacity
    gc.enable()
    logs.configure(chosen.log_format)
    tolerant = Kernel(config, plugins=kernel.plugins, tolerant=True)
    with server.listen(chosen) as socket, tolerant:
        service = Service(tolerant, chosen)
        ending = server.serve(service, socket)
    if ending is server.Ending.REPLACED:
        service.release.start_again()
    return int(ending is server.Ending.FORCED)

"""Runs `async def` steps to their end."""

from __future__ import annotations

import asyncio
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Any


def finish(coroutine: Coroutine[Any, Any, Any], runner: asyncio.Runner | None = None) -> Any:
    """A worker's steps share one `runner`, since a module's semaphore or client binds to a loop."""

    async def main() -> Any:
        try:
            return await coroutine
        finally:
            left = asyncio.all_tasks() - {asyncio.current_task()}
            for task in left:
                task.cancel()
            await asyncio.gather(*left, return_exceptions=True)

    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:  # Under a notebook's own loop, or in another step's.
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, main()).result()
    return runner.run(main(), context=copy_context()) if runner else asyncio.run(main())

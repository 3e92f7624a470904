"""Runs an `async def` step to its end."""

from __future__ import annotations

import asyncio
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import anyio


def finish(coroutine: Coroutine[Any, Any, Any]) -> Any:
    async def main() -> Any:
        return await coroutine

    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:  # In process, under a notebook's own loop.
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(anyio.run, main).result()
    return anyio.run(main)

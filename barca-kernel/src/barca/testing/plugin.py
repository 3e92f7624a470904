"""The pytest plugin. Every pytest run loads it, so it imports the kernel only when asked to."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from os import PathLike

    from barca import Kernel


@pytest.fixture
def barca_kernel(request: pytest.FixtureRequest) -> Iterator[Callable[..., Kernel]]:
    """Makes kernels that keep results in memory and run steps in this process.

    `barca_kernel(overrides={orders: [1, 2]}).get(total)`. It takes the arguments of `Kernel`.
    The root is the nearest folder above the test with a barca.toml, else pytest's root folder.
    """
    from barca import Kernel
    from barca.config import FILE

    roots = (folder for folder in request.path.parents if (folder / FILE).is_file())
    default = next(roots, request.config.rootpath)
    with ExitStack() as stack:

        def make(root: str | PathLike[str] = default, **options: Any) -> Kernel:
            return stack.enter_context(Kernel(root, store="memory", **options))

        yield make

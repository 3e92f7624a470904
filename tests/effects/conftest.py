import pytest

from barca import Kernel


@pytest.fixture
def kernel(project):
    """Steps run in this process, on the project's real store, which is quicker than a command."""
    with Kernel(project.root, executor="inline") as kernel:
        yield kernel

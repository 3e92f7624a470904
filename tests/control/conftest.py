import pytest
from serve.conftest import clock, serve  # noqa: F401

from barca import BarcaError, Kernel


@pytest.fixture
def kernel(project):
    """Steps run in this process, on the project's real store, which is quicker than a command."""
    with Kernel(project.root, executor="inline") as kernel:
        yield kernel


@pytest.fixture
def last_run(kernel):
    return lambda: kernel.history(1)[0]["run_id"]


@pytest.fixture
def state(kernel):
    """A node's entry in `status`."""
    return lambda name: next(n for n in kernel.status(name)["nodes"] if n["name"] == name)


@pytest.fixture
def refused(kernel):
    """The cause and the remedy of a call that is bad input, and so has to change nothing."""

    def refused(function, *arguments, **options):
        before = kernel.reader.revision(), kernel.reader.count_runs(), kernel.reader.pinned()
        with pytest.raises(BarcaError) as caught:
            function(*arguments, **options)
        assert (caught.value.code, bool(caught.value.remediation)) == (2, True), caught.value
        after = kernel.reader.revision(), kernel.reader.count_runs(), kernel.reader.pinned()
        assert after == before
        return f"{caught.value.error}\n{caught.value.remediation}"

    return refused

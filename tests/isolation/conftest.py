import pytest

from barca import Kernel


@pytest.fixture
def project(project, monkeypatch):
    """With one worker, each step comes after another."""
    project.env["BARCA_POOL_SIZE"] = "1"
    monkeypatch.setenv("BARCA_POOL_SIZE", "1")
    return project


@pytest.fixture
def kernel(project):
    with Kernel(project.root) as kernel:
        yield kernel


@pytest.fixture(params=["process", "inline"])
def either_kernel(project, request):
    with Kernel(project.root, executor=request.param) as kernel:
        yield kernel

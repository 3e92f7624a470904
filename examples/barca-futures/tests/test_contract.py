import pytest

from barca.testing import IsolatedExecutorContract


class TestFutures(IsolatedExecutorContract):
    @pytest.fixture
    def executor(self):
        return "futures"

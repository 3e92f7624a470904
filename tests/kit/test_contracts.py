"""The kernel's and the core packages' parts pass the contracts that plugin authors get."""

import json
from datetime import date
from functools import partial
from types import SimpleNamespace

import pytest

from barca import Kernel, hookimpl, testing
from barca.config import Config
from barca_store_sqlite.ledger import open_ledger


class TestMemoryLedger(testing.LedgerContract):
    @pytest.fixture
    def ledger(self, barca_kernel, tmp_path):
        return barca_kernel(tmp_path).ledger


class TestSqliteLedger(testing.SharedLedgerContract):
    @pytest.fixture
    def open_ledger(self, project):
        return partial(open_ledger, Config(project.root), True)


class TestArtifactStores(testing.ArtifactStoreContract):
    @pytest.fixture(params=["local", "memory"])
    def store(self, request, tmp_path):
        return Kernel(tmp_path, artifacts=request.param).artifacts


class TestInlineExecutor(testing.ExecutorContract):
    @pytest.fixture
    def executor(self):
        return "inline"


class TestProcessExecutor(testing.IsolatedExecutorContract):
    @pytest.fixture
    def executor(self):
        return "process"

    @pytest.fixture
    def settings(self):
        return "[execution]\npool_size = 2\n"


class TestJson(testing.SerializerContract):
    @pytest.fixture
    def serializer(self):
        return "json"

    @pytest.fixture
    def examples(self):
        return [None, 0.1, "é", {"a": [1, {"b": True}]}, list(range(50_000))]


class TestPickle(testing.SerializerContract):
    @pytest.fixture
    def serializer(self):
        return "pickle"

    @pytest.fixture
    def examples(self):
        return [(1, 2), {1: date(2020, 1, 2)}, bytearray(100_000)]


def test_a_serializer_that_changes_values_fails_its_contract(barca_kernel, tmp_path):
    lossy = SimpleNamespace(
        accepts=lambda value: True,
        dump=lambda value, out: out.write(json.dumps(value, default=str).encode()),
        load=lambda artifact: json.loads(artifact.read()),
    )
    plugin = SimpleNamespace(barca_serializers=hookimpl(lambda: {"lossy": lossy}))
    stored = barca_kernel(tmp_path, plugins=[plugin]).values
    with pytest.raises(AssertionError):
        testing.SerializerContract().test_it_refuses_what_it_would_change(stored, "lossy")

from functools import partial

import pytest

from barca.testing import SharedLedgerContract
from barca_jsonl.ledger import JsonlLedger


class TestJsonl(SharedLedgerContract):
    @pytest.fixture
    def open_ledger(self, tmp_path):
        return partial(JsonlLedger, tmp_path)

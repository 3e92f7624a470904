import pytest

from barca import Kernel
from barca.errors import StepFailed


def total_of(orders, root):
    (root / "pipeline.py").write_text(f"import barca\n@barca.asset\ndef orders(): return {orders}")
    (root / "total.sql").write_text("-- input: orders(amount)\nselect total(amount) n from orders")
    with Kernel(root, store="memory") as kernel:
        return kernel.get("total")


def test_an_input_with_no_rows_is_an_empty_table(tmp_path):
    assert total_of([], tmp_path) == [{"n": 0.0}]


def test_an_input_has_to_have_its_columns(tmp_path):
    with pytest.raises(StepFailed, match=r"total\.sql:1: orders is not a list of dicts"):
        total_of([{"price": 1}], tmp_path)

import pytest

from barca.testing import SerializerContract


class TestText(SerializerContract):
    @pytest.fixture
    def serializer(self):
        return "txt"

    @pytest.fixture
    def examples(self):
        return ["", "two\r\nlines", "é" * 10_000]

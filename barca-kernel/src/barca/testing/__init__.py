"""Contract suites for plugin authors. Subclass one in a test file, and supply its fixture.

Each is loaded on first use, since every pytest run imports this package for `barca_kernel`.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from barca.testing.artifacts import ArtifactStoreContract
    from barca.testing.executor import ExecutorContract, IsolatedExecutorContract
    from barca.testing.ledger import LedgerContract
    from barca.testing.serializer import SerializerContract
    from barca.testing.shared_ledger import SharedLedgerContract

__all__ = [
    "ArtifactStoreContract", "ExecutorContract", "IsolatedExecutorContract", "LedgerContract",
    "SerializerContract", "SharedLedgerContract",
]  # fmt: skip

_MODULES = {
    "ArtifactStoreContract": "artifacts",
    "ExecutorContract": "executor",
    "IsolatedExecutorContract": "executor",
    "LedgerContract": "ledger",
    "SerializerContract": "serializer",
    "SharedLedgerContract": "shared_ledger",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module 'barca.testing' has no attribute {name!r}")
        from importlib import import_module

        import pytest

        modules = *_MODULES.values(), "maintenance"
        pytest.register_assert_rewrite(*[f"{__name__}.{module}" for module in modules])
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)

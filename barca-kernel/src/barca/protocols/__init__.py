"""The parts that plugins supply. `barca.testing` has contract suites for them."""

from barca.jobs import StepRuntime
from barca.model import NodeSource
from barca.protocols.execution import Executor, Filter, Session
from barca.protocols.indexing import GraphLoader, Project
from barca.protocols.interfaces import Command, Control, PythonInterface
from barca.protocols.ledger import (
    DefinitionStore,
    Leases,
    Ledger,
    Maintenance,
    ResultStore,
    RunStore,
)
from barca.protocols.participants import (
    Admission,
    Fallback,
    Followup,
    RunContext,
    State,
    Tracker,
    Wanted,
)
from barca.protocols.storage import Export, RemoteLedger, RemoteStore, SharedStore
from barca.records import Effects
from barca.values import ArtifactStore, Serializer

__all__ = [
    "Admission",
    "ArtifactStore",
    "Command",
    "Control",
    "DefinitionStore",
    "Effects",
    "Executor",
    "Export",
    "Fallback",
    "Filter",
    "Followup",
    "GraphLoader",
    "Leases",
    "Ledger",
    "Maintenance",
    "NodeSource",
    "Project",
    "PythonInterface",
    "RemoteLedger",
    "RemoteStore",
    "ResultStore",
    "RunContext",
    "RunStore",
    "Serializer",
    "Session",
    "SharedStore",
    "State",
    "StepRuntime",
    "Tracker",
    "Wanted",
]

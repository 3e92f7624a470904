"""What is known of each plugin without importing it."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping, Sequence

from barca.digests import stamp
from barca.tuples import NamedTuple

IMPORTED_AT = time.time()  # Every plugin imports this module, so none was loaded before then.
# The hooks that register parts by name, and what each calls a part.
REGISTRIES = {
    "barca_ledgers": "store",
    "barca_artifact_stores": "artifact store",
    "barca_executors": "executor",
    "barca_node_kinds": "node kind",
    "barca_freshness_policies": "freshness policy",
    "barca_key_spaces": "key space",
    "barca_key_mappings": "key mapping",
    "barca_read_kinds": "kind of read",
    "barca_write_kinds": "kind of write",
    "barca_serializers": "serializer",
    "barca_commands": "command",
    "barca_library_adapters": "library adapter",
}
# A plugin that has only these hooks changes nothing about a step, and no worker needs it.
COORDINATORS_HOOKS = frozenset({
    "barca_admission", "barca_check_plan", "barca_commands", "barca_configure", "barca_event",
    "barca_control", "barca_executors", "barca_filter", "barca_followup", "barca_graph_loader",
    "barca_hash_definition", "barca_index", "barca_ledgers",
    "barca_link", "barca_node_status", "barca_python_interface", "barca_run_ending",
    "barca_sources", "barca_state_tables", "barca_tracker",
})  # fmt: skip


class PluginEntry(NamedTuple):
    name: str
    target: str = ""  # Its entry point; "" for one that was given as an object.
    distribution: str = ""
    version: str = ""
    # The hooks that it has, with the names that each registers.
    hooks: Mapping[str, Sequence[str]] = {}
    has_defaults: bool = False  # It says `BARCA_DEFAULTS = True`, and so is asked last.
    code: str = ""  # Its file or folder.
    stamps: Mapping[str, str] = {}  # Of the files that all this was worked out from.
    enabled_by: Sequence[str] = ()  # Its `BARCA_ENABLED_BY`: it has no hooks unless one is set.

    @property
    def is_enabled(self) -> bool:
        return not self.enabled_by or any(map(os.environ.get, self.enabled_by))

    @property
    def is_for_workers(self) -> bool:
        return not COORDINATORS_HOOKS.issuperset(self.hooks)


def stamp_of(file: str) -> str:
    try:
        return stamp(os.stat(file))
    except OSError:
        return ""

"""No module imports itself by way of others, not even for types."""

import graphlib
import tomllib

import grimp
from harness import REPOSITORY


def test_there_is_no_import_cycle():
    settings = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())
    graph = grimp.build_graph(*settings["tool"]["importlinter"]["root_packages"], cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    graphlib.TopologicalSorter(imports).prepare()  # It raises, and names the cycle.
    assert len(imports) > 100

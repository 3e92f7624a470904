"""The plugin API is pinned, documented, and all that Barca's own plugins use."""

import ast
import importlib
import pkgutil
import re
from pathlib import Path

import pytest
from harness import REPOSITORY

import barca.jobs
import barca.maintenance
import barca.records

PINNED = {
    module: set(names)
    for module, *names in map(
        str.split, Path(__file__).with_name("public_names.txt").read_text().split("\n\n")
    )
}
MANUAL = "\n".join(page.read_text() for page in (REPOSITORY / "docs").glob("*.md"))
KERNEL = REPOSITORY / "barca-kernel/src/barca"
PLUGIN_FILES = [
    file
    for pattern in ("barca-*/src/**/*.py", "plugins/*/src/**/*.py", "examples/*/src/**/*.py")
    for file in REPOSITORY.glob(pattern)
    if not file.is_relative_to(KERNEL) or file.is_relative_to(KERNEL / "testing")
]


def defined_in(name):
    module = importlib.import_module(name)
    if hasattr(module, "__all__"):
        return set(module.__all__)
    found = set()
    for statement in ast.parse(Path(module.__file__).read_text()).body:
        if isinstance(statement, ast.ImportFrom):  # `import X as X` offers it here too.
            found |= {alias.name for alias in statement.names if alias.asname == alias.name}
        targets = getattr(statement, "targets", [getattr(statement, "target", statement)])
        found |= {getattr(target, "id", None) or getattr(target, "name", "") for target in targets}
    return {name for name in found if len(name) > 1 and not name.startswith("_")}


@pytest.mark.parametrize("module", PINNED)
def test_a_public_module_has_just_its_pinned_names_and_each_has_docs(module):
    assert defined_in(module) == PINNED[module]
    assert [
        name for name in PINNED[module] if not re.search(rf"`[^`\n]*\b{name}\b[^`\n]*`", MANUAL)
    ] == []


def test_plugins_import_only_public_names():
    private = []
    for file in PLUGIN_FILES:
        for statement in ast.walk(ast.parse(file.read_text())):
            module = getattr(statement, "module", None) or ""
            if isinstance(statement, ast.Import):
                used = [alias.name for alias in statement.names]
            else:
                used = [f"{module}.{alias.name}" for alias in statement.names] if module else []
            for name in used:
                owner, _, member = name.rpartition(".")
                is_public = name in PINNED or member in PINNED.get(owner, ())
                if (
                    name.startswith("barca.")
                    and not is_public
                    and not name.startswith("barca.testing.")
                ):
                    private.append(f"{file.relative_to(REPOSITORY)}: {name}")
    assert private == []


@pytest.mark.parametrize("page", ["writing-executors.md", "writing-stores.md"])
def test_a_guide_gives_each_record_with_its_real_fields(page):
    records = {**vars(barca.jobs), **vars(barca.records), **vars(barca.maintenance)}
    text = (REPOSITORY / "docs" / page).read_text()
    shown = {
        name: fields.split(", ")
        for name, fields in re.findall(r"\| `(\w+)\(([\w, ]+)\)`", text)
        if hasattr(records.get(name), "_fields")
    }
    assert len(shown) > 5
    assert shown == {name: list(records[name]._fields) for name in shown}


def test_the_architecture_page_names_real_functions():
    page = (REPOSITORY / "docs/architecture.md").read_text()
    names = re.findall(r"`(barca\w*(?:\.\w+){2,})`", page)
    assert len(names) > 10
    for name in names:
        assert pkgutil.resolve_name(name)

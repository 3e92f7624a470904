"""Each hook, used by a plugin to replace or extend a part. A hook's test has the hook's name."""

import inspect
import json
import os
import re
import sys
from argparse import Namespace
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import pytest
from harness import REPOSITORY

from barca import BarcaError, Kernel, hookimpl, hookspecs, track
from barca.model import WHOLE, NodeSpec
from barca.rules import FreshnessPolicy, NodeKind
from barca.storage.folder import FolderArtifacts

HOOKS = {name: spec for name, spec in vars(hookspecs).items() if name.startswith("barca_")}
REFERENCE = (REPOSITORY / "docs/hooks.md").read_text()
ONE = "@asset\ndef one():\n    called('one')\n    return 1\n"


def plugin(*functions, **registries):
    """A plugin of hook functions, and of `hook={name: part}`."""
    offers = {name: lambda parts=parts: parts for name, parts in registries.items()}
    hooks = {function.__name__: function for function in functions} | offers
    return SimpleNamespace(**{name: hookimpl(function) for name, function in hooks.items()})


@pytest.fixture
def kernel_with(barca_kernel, new_project):
    def make(*functions, **registries):
        return barca_kernel(new_project.root, plugins=[plugin(*functions, **registries)])

    return make


@pytest.mark.parametrize("hook", HOOKS)
def test_every_hook_has_docs_and_a_test(hook):
    parameters = ", ".join(inspect.signature(HOOKS[hook]).parameters)
    assert HOOKS[hook].__doc__
    assert re.search(rf"^### `{hook}\({parameters}\)`\n\n\w", REFERENCE, re.MULTILINE)
    assert inspect.getsource(globals()[f"test_{hook}"]).count(hook) > 1


def test_the_reference_names_only_what_exists():
    assert set(re.findall(r"^### `(\w+)\(", REFERENCE, re.MULTILINE)) == set(HOOKS)
    for module in re.findall(r"`(barca\.[a-z_.]+)`", REFERENCE.partition("## Public modules")[2]):
        import_module(module)
    for attribute in vars(NodeKind) | vars(FreshnessPolicy):
        assert attribute.startswith("_") or f"`{attribute}" in REFERENCE


def test_barca_index(new_project, kernel_with):
    def barca_index(project):
        wanted = json.loads(project.code.read(f"{project.root}/nodes.json"))
        return [NodeSpec(id=n, name=n, kind="asset", file="plain.py", line=1) for n in wanted]

    new_project.write("plain.py", "def a(): return 1\ndef b(): return 2")
    new_project.write("nodes.json", '["a"]')
    kernel = kernel_with(barca_index)
    assert kernel.get("a") == 1
    new_project.write("nodes.json", '["a", "b"]')
    assert kernel.get("b") == 2
    new_project.edit("2", "3", "plain.py")
    assert kernel.get("b") == 3


def test_an_indexer_may_pass(new_project, kernel_with):
    def barca_index(project):
        asked.append(project.files)

    asked = []
    new_project.pipeline(ONE)
    assert kernel_with(barca_index).get("one") == 1
    assert asked == [["pipeline.py"]]


def test_an_indexer_may_add_to_the_others(new_project, barca_kernel):
    class Adding:
        @hookimpl(wrapper=True)
        def barca_index(self):
            inputs = (("one", "one", WHOLE),)
            place = dict(name="two", file="plain.py", line=1, parameters=("one",))
            return [*(yield), NodeSpec(id="two", kind="asset", inputs=inputs, **place)]

    new_project.pipeline(ONE)
    new_project.write("plain.py", "def two(one): return one + 1")
    assert barca_kernel(new_project.root, plugins=[Adding()]).get("two") == 2


def test_barca_link(new_project, kernel_with):
    def barca_link(nodes):
        nodes["pipeline.py:two"].inputs += (("one", "pipeline.py:one", WHOLE),)

    new_project.pipeline(ONE + "@asset\ndef two(one): return one + 1")
    assert kernel_with(barca_link).get("two") == 2


def test_barca_hash_definition(new_project, kernel_with):
    def barca_hash_definition(node):
        return node.tags and node.tags["version"]

    new_project.pipeline("@asset(tags={'version': 'a'})\ndef pinned(): return 1")
    kernel = kernel_with(barca_hash_definition)
    assert kernel.get("pinned") == 1
    new_project.edit("return 1", "return 2")
    assert kernel.get("pinned") == 1
    new_project.edit("'a'", "'b'")
    assert kernel.get("pinned") == 2


def test_barca_hash_value(new_project, kernel_with):
    def barca_hash_value(value):
        return value.date().isoformat() if isinstance(value, datetime) else None

    new_project.pipeline("""
        from datetime import datetime
        @sensor
        def now(): return datetime.fromisoformat(unseen("now"))
        @asset(inputs={"now": now})
        def daily(now): return now.hour
    """)
    kernel = kernel_with(barca_hash_value)
    for now, hour in ("2020-01-01T01", 1), ("2020-01-01T02", 1), ("2020-01-02T03", 3):
        new_project.write("now", now)
        assert kernel.get("daily") == hour


def test_barca_ledgers(new_project, barca_kernel):
    ledger = barca_kernel(new_project.root).ledger
    new_project.pipeline(ONE)
    new_project.write("barca.toml", 'store = "mine"\nexecutor = "inline"')
    mine = plugin(barca_ledgers={"mine": lambda config, create: ledger})
    assert Kernel(new_project.root, plugins=[mine]).get("one") == 1
    assert ledger.has_results("pipeline.py:one")
    assert not list(new_project.root.rglob("*.db"))


def test_barca_artifact_stores(project, tmp_path):
    store = FolderArtifacts(str(tmp_path / "elsewhere"))
    project.pipeline("@asset\ndef large(): return 'x' * 9000")
    project.write("barca.toml", 'artifacts = "mine"')
    mine = plugin(barca_artifact_stores={"mine": lambda config: store})
    with Kernel(project.root, plugins=[mine]) as kernel:
        assert kernel.get("large") == "x" * 9000
    assert [size for _, size, _ in store.entries()] == [9002]


def test_barca_executors(new_project, barca_kernel):
    class Counting:
        size, sessions = 1, 0
        prepare = close = lambda *_: None

        def open(self, context):
            self.sessions += 1
            return barca_kernel(new_project.root).executor.open(context)

    new_project.pipeline(ONE)
    mine = plugin(barca_executors={"mine": lambda config: Counting()})
    kernel = barca_kernel(new_project.root, plugins=[mine], executor="mine")
    assert kernel.get("one") == kernel.get("one") == kernel.executor.sessions == 1


def test_barca_node_kinds(new_project, kernel_with):
    class Shout(NodeKind):
        decorator = "kinds.shout"
        options = NodeKind.options | {"volume"}

        def result(self, returned):
            return returned.upper()

    new_project.write("kinds.py", "import barca.nodes\nshout = barca.nodes.Decorator('shout', '')")
    new_project.write("p.py", "from kinds import shout\n@shout(volume=11)\ndef hi(): return 'hi'")
    kernel = kernel_with(barca_node_kinds={"shout": Shout()})
    assert kernel.get("hi") == "HI"
    assert kernel.graph().find("hi").extra == {"volume": 11}


def test_barca_freshness_policies(new_project, kernel_with):
    from barca.views.nodes import listing

    class Every(FreshnessPolicy):
        follows = passes = False

        def next_fire(self, settings, after):
            return datetime(2030, 6, 1, tzinfo=UTC) + timedelta(days=settings["days"])

    new_project.pipeline(ONE + """
from barca.nodes import Freshness
@asset(inputs={"one": one}, freshness=Freshness("every", days=3))
def slow(one): called("slow")
""")  # fmt: skip
    kernel = kernel_with(barca_freshness_policies={"every": Every()})
    assert listing(kernel, kernel.graph())["nodes"][1]["next_fire"].startswith("2030-06-04")
    kernel.tick("one").check()
    assert new_project.calls() == ["one"]
    kernel.tick("slow").check()
    assert new_project.calls() == ["slow"]


def test_barca_serializers(new_project, kernel_with):
    raw = SimpleNamespace(
        accepts=lambda value: type(value) is bytes,
        dump=lambda value, out: out.write(value),
        load=lambda artifact: artifact.read(),
    )
    new_project.pipeline("@asset\ndef blob(): return b'abc'")
    kernel = kernel_with(barca_serializers={"raw": raw})
    assert kernel.get("blob") == b"abc"
    assert [(r.format, r.data) for r in kernel.ledger.heads(["pipeline.py:blob"])] == [
        ("raw", b"abc")
    ]


def test_barca_commands(new_project, kernel_with):
    """tests/kit/test_tutorial.py runs an installed plugin's command from the shell."""
    command = SimpleNamespace(run=lambda kernel, arguments: len(kernel.graph().nodes))
    new_project.pipeline(ONE)
    kernel = kernel_with(barca_commands={"list": command})
    assert kernel.plugins.named("barca_commands", "list").run(kernel, Namespace()) == 1


def test_barca_library_adapters(new_project, kernel_with, monkeypatch):
    def adapt(module):
        size = module.size
        module.size = lambda path: track(path) or size(path)

    def size(path):  # Unseen, as a read in C is.
        with os.popen(f"wc -c < {path}") as output:
            return int(output.read())

    monkeypatch.setitem(sys.modules, "native_reader", SimpleNamespace(size=size))
    new_project.pipeline("import native_reader\n@asset\ndef size(): return native_reader.size('f')")
    kernel = kernel_with(barca_library_adapters={"native_reader": adapt})
    for text in "a", "abc":
        new_project.write("f", text)
        assert kernel.get("size") == len(text)


def test_barca_wrap_step(new_project, kernel_with):
    @contextmanager
    def barca_wrap_step(node):
        seen.append((node.name, new_project.calls()))
        yield
        seen.append((node.name, new_project.calls()))

    seen = []
    new_project.pipeline(ONE)
    kernel_with(barca_wrap_step).get("one")
    assert seen == [("one", []), ("one", ["one"])]


def test_barca_read_as(new_project, kernel_with):
    def barca_read_as(artifact, annotation):
        return Path(artifact.path()) if annotation is Path else None

    new_project.pipeline(ONE + """
from pathlib import Path
@asset(inputs={"file": one, "value": one})
def both(file: Path, value: complex): return [file.read_text(), value]
""")  # fmt: skip
    assert kernel_with(barca_read_as).get("both") == ["1", 1]


def test_barca_write_sink(project):
    def barca_write_sink(export):
        if export.target.endswith(".json"):
            with export.file(export.target) as path:
                Path(path).write_text(f"[{export.artifact.load()}, 0]")
            return [export.target]

    project.pipeline("@sink('out.json')\n@sink('out.pkl')\n" + ONE)
    with Kernel(project.root, plugins=[plugin(barca_write_sink)]) as kernel:
        kernel.get("one")
    assert project.read("out.json") == "[1, 0]"
    assert (project.root / "out.pkl").exists()


def test_barca_event(new_project, kernel_with):
    def barca_event(event):
        heard.append(event.type)

    heard = []
    new_project.pipeline("@asset\ndef one(): print('hello')")
    kernel_with(barca_event).get("one")
    assert heard == ["run_started", "step_started", "log", "step_finished", "run_finished"]


@pytest.mark.parametrize(
    "hook", ["barca_index", "barca_link", "barca_hash_definition", "barca_event"]
)
def test_a_hook_that_raises_names_its_plugin(new_project, barca_kernel, hook):
    faulty = type("Faulty", (), {hook: hookimpl(lambda self: 1 / 0)})()
    new_project.pipeline(ONE)
    with pytest.raises(BarcaError, match=f"'Faulty .* failed in {hook}: ZeroDivisionError"):
        barca_kernel(new_project.root, plugins=[faulty]).get("one")

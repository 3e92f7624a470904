"""Each hook, used by a plugin to replace or extend a part. A hook's test has the hook's name."""

import inspect
import json
import os
import re
import sys
from argparse import Namespace
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from pkgutil import resolve_name
from types import SimpleNamespace

import cloudpickle
import pytest
from harness import REPOSITORY

from barca import BarcaError, Kernel, hookimpl, hookspecs, track
from barca.config import Config
from barca.digests import digest, digest_bytes
from barca.errors import UsageError
from barca.jobs import Call, Outcome
from barca.keys import key_id
from barca.model import Code, Dimension, Edge, Graph, NodeSpec, Origin, Signature
from barca.protocols import Effects, NodeSource
from barca.reads import ReadKind, WriteKind
from barca.records import Changes, OnRestore, StateTable, Subject
from barca.rules import FreshnessPolicy, KeyMapping, KeySpace, NodeKind
from barca.runs import Cause, Reason, Request
from barca.values import Values
from barca_cli.maintenance.backup import backup
from barca_cli.maintenance.gc import collect
from barca_cli.maintenance.restore import restore
from barca_store_sqlite.folder import FolderArtifacts
from barca_views.nodes import listing

HOOKS = {name: spec for name, spec in vars(hookspecs).items() if name.startswith("barca_")}
REFERENCE = (REPOSITORY / "docs/hooks.md").read_text()
ONE = "@asset\ndef one():\n    called('one')\n    return 1\n"
EXECUTORS = ["inline", "process"]

cloudpickle.register_pickle_by_value(sys.modules[__name__])  # A worker cannot import this module.


def plugin(*functions, **registries):
    """A plugin of hook functions, and of `hook={name: part}`."""
    offers = {name: lambda parts=parts: parts for name, parts in registries.items()}
    hooks = {function.__name__: function for function in functions} | offers
    return SimpleNamespace(**{name: hookimpl(function) for name, function in hooks.items()})


def executed(kernel, *targets):
    return kernel.execute(Request(targets=targets)).check().steps_executed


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
    for name in re.findall(r"`(barca(?:\.\w+)+)", REFERENCE):
        assert resolve_name(name)
    worked_out = {"expires"}
    for attribute in {*vars(NodeKind), *vars(FreshnessPolicy), *vars(KeyMapping)} - worked_out:
        assert attribute.startswith("_") or f"`{attribute}" in REFERENCE


def test_barca_index(new_project, kernel_with):
    def barca_index(project):
        wanted = json.loads(project.read(f"{project.root}/nodes.json"))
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
            inputs = (Edge.to("one", "one"),)
            place = dict(name="two", file="plain.py", line=1, signature=Signature(("one",)))
            return [*(yield), NodeSpec(id="two", kind="asset", inputs=inputs, **place)]

    new_project.pipeline(ONE)
    new_project.write("plain.py", "def two(one): return one + 1")
    assert barca_kernel(new_project.root, plugins=[Adding()]).get("two") == 2


def test_barca_link(new_project, kernel_with):
    def barca_link(nodes):
        inputs = (Edge.to("one", "pipeline.py:one"),)
        nodes["pipeline.py:two"] = nodes["pipeline.py:two"]._replace(inputs=inputs)

    new_project.pipeline(ONE + "@asset\ndef two(one): return one + 1")
    assert kernel_with(barca_link).get("two") == 2


def test_barca_hash_definition(new_project, kernel_with):
    def barca_hash_definition(node):
        return node.options.tags and node.options.tags["version"]

    new_project.pipeline("@asset(tags={'version': 'a'})\ndef pinned(): return 1")
    kernel = kernel_with(barca_hash_definition)
    assert kernel.get("pinned") == 1
    new_project.edit("return 1", "return 2")
    assert kernel.get("pinned") == 1
    new_project.edit("'a'", "'b'")
    assert kernel.get("pinned") == 2


def test_barca_hash_value(new_project, kernel_with):
    def barca_hash_value(value, digest):
        return digest([value.year, value.month, value.day]) if isinstance(value, datetime) else None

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
    assert not list(new_project.root.glob(".barca/env/**/*.db"))


def test_barca_artifact_stores(project, tmp_path):
    store = FolderArtifacts(str(tmp_path / "elsewhere"))
    project.pipeline("@asset\ndef large(): return 'x' * 9000")
    project.write("barca.toml", 'artifacts = "mine"')
    mine = plugin(barca_artifact_stores={"mine": lambda config: store})
    with Kernel(project.root, plugins=[mine]) as kernel:
        assert kernel.get("large") == "x" * 9000
        (result,) = kernel.ledger.current(["pipeline.py:large"])
    assert result.reads == []  # The store's own files are no input of the step.
    assert [size for _, size, _ in store.entries()] == [9002]


def test_barca_executors(new_project, barca_kernel):
    class Counting:
        size, sessions, in_process, mixes_nodes = 1, 0, True, False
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
    assert kernel.graph().find("hi").options.extra == {"volume": 11}


def test_barca_freshness_policies(new_project, kernel_with):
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
    (result,) = kernel.ledger.current(["pipeline.py:blob"])
    assert (result.blob.format, result.blob.data) == ("raw", b"abc")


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


# Setting up


def test_barca_configure(new_project, barca_kernel):
    def barca_configure(config):
        if "executor" not in config.given:
            config.executor = "mine"

    new_project.pipeline(ONE)
    config, inline = Config(new_project.root), barca_kernel(new_project.root).executor
    mine = plugin(barca_configure, barca_executors={"mine": lambda config: inline})
    with Kernel(config, plugins=[mine]) as kernel:
        assert kernel.get("one") == 1 and kernel.executor is inline
    assert config.executor == "process"
    assert Kernel(config, plugins=[mine], executor="inline").executor is not inline


def test_barca_python_interface(new_project, kernel_with):
    def barca_python_interface(kernel):
        def values(command, target, files, options):
            return kernel.execute(Request(command, [target], **options)).steps_executed

        return SimpleNamespace(values=values)

    new_project.pipeline(ONE)
    kernel = kernel_with(barca_python_interface)
    assert [kernel.get("one"), kernel.get("one"), kernel.get("one", refresh_all=True)] == [1, 0, 1]


def test_barca_control(new_project, kernel_with):
    def barca_control():
        def steer(graph, request):
            return request._replace(refresh_all=request.params["afresh"])

        return SimpleNamespace(steer=steer)

    new_project.pipeline(ONE)
    kernel = kernel_with(barca_control)
    for afresh in False, False, True:
        kernel.get("one", params={"afresh": afresh})
    assert new_project.calls() == ["one", "one"]


def test_barca_state_tables(project, tmp_path):
    by_node = StateTable("owners", str, Subject.NODE)
    outside = StateTable("sent", int, on_restore=OnRestore.KEEP)

    def barca_state_tables():
        return [by_node, outside]

    def put(owner, sent):
        changes = Changes()
        changes.put(by_node, "pipeline.py:one", owner)
        changes.put(outside, "mails", sent)
        kernel.ledger.commit(changes)

    def state():
        return by_node.read(kernel.ledger), outside.read(kernel.ledger)

    project.pipeline(ONE)
    with Kernel(project.root, plugins=[plugin(barca_state_tables)], executor="inline") as kernel:
        kernel.get("one")
        put("ann", 1)
        backup(kernel, str(tmp_path / "copy"))
        put("bob", 2)
        restore(kernel, str(tmp_path / "copy"))
        assert state() == ({"pipeline.py:one": "ann"}, {"mails": 2})
        project.edit("def one", "def renamed")
        kernel.get("renamed")
        collect(kernel, inactive=True)
        assert state() == ({}, {"mails": 2})


# Nodes that are not Python functions


class Template(NodeKind):
    """A text file, with its inputs and keys in braces."""

    decorator = ""

    def function(self, node):
        return lambda **given: Path(node.file).read_text().format(**given)


def template(name, text, **fields):
    code, signature = Code(body=digest(text)), Signature(takes_any=True)
    return NodeSpec(
        name, name, "template", f"{name}.txt", 1, code=code, signature=signature, **fields
    )


@hookimpl(wrapper=True)
def index_templates(project):
    text = project.read(f"{project.root}/letter.txt").decode()
    inputs, dimensions = (Edge.to("one", "one"),), (Dimension("to", ("ann", "bob")),)
    return [*(yield), template("letter", text, inputs=inputs, dimensions=dimensions)]


@pytest.mark.parametrize("executor", EXECUTORS)
def test_a_kind_may_have_its_own_way_of_calling(new_project, barca_kernel, executor):
    mine = plugin(barca_node_kinds={"template": Template()})
    mine.barca_index = index_templates
    new_project.pipeline(ONE)
    new_project.write("letter.txt", "{to} gets {one}")
    kernel = barca_kernel(new_project.root, plugins=[mine], executor=executor)
    assert kernel.get("letter") == {"to=ann": "ann gets 1", "to=bob": "bob gets 1"}
    assert executed(kernel, "letter") == 0
    new_project.write("letter.txt", "{one} for {to}")
    assert kernel.get("letter") == {"to=ann": "1 for ann", "to=bob": "1 for bob"}
    assert new_project.calls() == ["one"]


def test_barca_graph_loader(new_project, kernel_with):
    def barca_graph_loader(kernel):
        def load(paths, expects_work):
            found = [
                template(file.stem, file.read_text()) for file in new_project.root.glob("*.txt")
            ]
            return Graph(kernel.link(found, pytest.fail), Origin())

        def sources(graph, nodes):
            return {node.id: NodeSource(f"the text of {node.file}") for node in nodes}

        return SimpleNamespace(load=load, sources=sources, save=lambda: None)

    new_project.pipeline(ONE)
    new_project.write("note.txt", "first")
    kernel = kernel_with(barca_graph_loader, barca_node_kinds={"template": Template()})
    assert list(kernel.graph().nodes) == ["note"]
    assert kernel.get("note") == "first"
    new_project.write("note.txt", "second")
    assert kernel.get("note") == "second"
    assert kernel.ledger.definitions("note")[0].source == "the text of note.txt"


def test_barca_sources(new_project, barca_kernel):
    def barca_sources(project, nodes):
        own = [node for node in nodes if node.kind == "template"]
        return {n.id: NodeSource(project.read(f"{project.root}/{n.file}").decode()) for n in own}

    mine = plugin(barca_sources, barca_node_kinds={"template": Template()})
    mine.barca_index = index_templates
    new_project.pipeline(ONE)
    kernel = barca_kernel(new_project.root, plugins=[mine])
    for text in "Dear {to}", "Hi {to}":
        new_project.write("letter.txt", text)
        kernel.get("letter")
    assert [found.source for found in kernel.ledger.definitions("letter")] == [
        "Hi {to}",
        "Dear {to}",
    ]
    assert "def one" in kernel.ledger.definitions("pipeline.py:one")[0].source


# Freshness and keys


def test_a_policy_needs_no_settings_to_have_ticks(new_project, barca_kernel):
    class Soon(FreshnessPolicy):
        def next_fire(self, settings, after):
            return after + timedelta(seconds=200)

    new_project.pipeline("""
        from barca.nodes import Freshness
        @asset(freshness=Freshness("soon"))
        def milk(): pass
    """)
    mine = plugin(barca_freshness_policies={"soon": Soon()})
    (node,) = barca_kernel(new_project.root, plugins=[mine], clock=Clock()).status()["nodes"]
    assert node["schedule"]["next_fire"].startswith("1970-01-01T00:20:00")


def test_a_graph_names_what_a_watch_has_to_follow(new_project, barca_kernel):
    mine = plugin(barca_node_kinds={"template": Template()})
    mine.barca_index = index_templates
    new_project.pipeline(ONE)
    new_project.write("letter.txt", "{to}")
    origin = barca_kernel(new_project.root, plugins=[mine]).graph().origin
    assert origin.other_files["letter.txt"] == digest_bytes(b"{to}")


class Clock:
    now = 1000.0

    def __call__(self):
        return self.now


@pytest.mark.parametrize("keys", ["None", "{'n': partitions([1, 2])}"])
def test_a_policy_may_make_a_result_stale(new_project, barca_kernel, keys):
    class GoesOff:
        def why_stale(self, settings, result, now):
            return "it has gone off" if now - result.created > settings["seconds"] else None

    class Lasts(GoesOff, FreshnessPolicy):
        pass

    new_project.pipeline(f"""
        from barca.nodes import Freshness
        @asset(freshness=Freshness("lasts", seconds=60), partitions={keys})
        def milk(n=1): called(n)
    """)
    mine, clock = plugin(barca_freshness_policies={"lasts": Lasts()}), Clock()
    kernel = barca_kernel(new_project.root, plugins=[mine], clock=clock)
    steps = executed(kernel, "milk")
    clock.now += 59
    assert steps and executed(kernel, "milk") == 0
    clock.now += 2
    state = kernel.status()["nodes"][0]["cache"]
    assert state["state"] == "stale" and "it has gone off" in state["detail"]
    assert [executed(kernel, "milk"), executed(kernel, "milk")] == [steps, 0]


def test_barca_key_spaces(new_project, barca_kernel):
    class Hours(KeySpace):
        def check(self, settings):
            if settings["since"] < 0:
                raise UsageError("time starts at 0", "Start later.")

        def keys(self, settings, now):
            return range(settings["since"], int(now // 3600) + 1)

    new_project.pipeline("""
        from barca.nodes import key_space
        called("import")
        @asset(partitions={"hour": key_space("hours", since=1)})
        def hourly(hour): called(hour); return hour * 10
        @asset(inputs={"hourly": collect(hourly)})
        def total(hourly): return sum(hourly)
    """)
    clock = Clock()
    kernel = barca_kernel(
        new_project.root, plugins=[plugin(barca_key_spaces={"hours": Hours()})], clock=clock
    )
    clock.now = 2 * 3600
    assert kernel.status()["nodes"][0]["partitions"]["total"] == 2
    assert new_project.calls() == []
    assert (kernel.get("total"), new_project.calls()) == (30, ["1", "2", "import"])
    clock.now += 3600
    assert (kernel.get("total"), new_project.calls()) == (60, ["3", "import"])
    new_project.edit("since=1", "since=-1")
    with pytest.raises(UsageError, match="hourly: time starts at 0"):
        kernel.get("total")


class Window(KeyMapping):
    """The key itself, and those just before it."""

    def check(self, settings, node, upstream):
        if not upstream.dimensions:
            raise UsageError(f"{upstream.name} has no keys", "Partition it.")

    def lookup(self, settings, node, upstream):
        (days,), name = upstream.axes, upstream.spec.dimensions[0].name
        return lambda _, key: [
            key_id([name], [day]) for day in days if 0 <= key[0] - day < settings["days"]
        ]


class Shifted(KeyMapping):
    gives_one = True

    def lookup(self, settings, node, upstream):
        (days,), name = upstream.axes, upstream.spec.dimensions[0].name
        return lambda _, key: [key_id([name], [d]) for d in days if d == key[0] + settings["by"]]


MAPPINGS = {"trailing": Window(), "shifted": Shifted()}
SALES = """
    import json
    from barca.nodes import mapped
    @sensor
    def days(): return dict(json.loads(unseen("days")))
    @asset(partitions={"day": partitions_from(days)})
    def sales(day, days): return days
    @asset(partitions={"day": partitions_from(sales)}, inputs={"near": mapped("trailing", sales, days=2)})
    def recent(day, near): called(day); return sorted(near.items())
    @asset(
        partitions={"day": partitions_from(sales)},
        inputs={"today": sales, "before": mapped("shifted", None, by=-1)},
    )
    def balance(day, today, before):
        called(day)
        return (before or 0) + int(today)
"""


def sell(project, *amounts):
    project.write("days", json.dumps(list(enumerate(amounts, 1))))


@pytest.mark.parametrize("executor", EXECUTORS)
def test_barca_key_mappings(new_project, barca_kernel, executor):
    new_project.pipeline(SALES)
    kernel = barca_kernel(
        new_project.root, plugins=[plugin(barca_key_mappings=MAPPINGS)], executor=executor
    )
    sell(new_project, 10, 20, 30, 40)
    assert kernel.get("recent")["day=1"] == [(1, 10)]
    assert kernel.get("recent")["day=3"] == [(2, 20), (3, 30)]
    assert new_project.calls() == ["1", "2", "3", "4"]
    sell(new_project, 10, 21, 30, 40)
    assert kernel.get("recent")["day=3"] == [(2, 21), (3, 30)]
    assert new_project.calls() == ["2", "3"]
    new_project.edit("days=2", "days=3")
    assert kernel.get("recent")["day=3"] == [(1, 10), (2, 21), (3, 30)]
    new_project.edit('"trailing", sales', '"trailing", days')
    with pytest.raises(UsageError, match="days has no keys"):
        kernel.get("recent")


@pytest.mark.parametrize("executor", EXECUTORS)
def test_a_node_may_take_its_own_earlier_key(new_project, barca_kernel, executor):
    new_project.pipeline(SALES)
    kernel = barca_kernel(
        new_project.root, plugins=[plugin(barca_key_mappings=MAPPINGS)], executor=executor
    )
    sell(new_project, 1, 2, 3)
    assert kernel.get("balance") == kernel.get("balance") == {"day=1": 1, "day=2": 3, "day=3": 6}
    assert new_project.calls() == ["1", "2", "3"]
    sell(new_project, 1, 2, 3, 4)
    assert (kernel.get("balance")["day=4"], new_project.calls()) == (10, ["4"])
    sell(new_project, 1, 5, 3, 4)
    assert (kernel.get("balance")["day=4"], new_project.calls()) == (13, ["2", "3", "4"])
    assert kernel.status("balance")["summary"]["stale"] == 0
    sell(new_project, 1, "bad", 3, 4)
    steps = kernel.execute(Request(targets=["balance"])).nodes["pipeline.py:balance"].steps
    assert [step.status for step in steps.values()] == ["cached", "failed", "skipped", "skipped"]


def test_a_selected_key_brings_in_those_that_its_mapping_chooses(new_project, kernel_with):
    new_project.pipeline(SALES)
    sell(new_project, 1, 2, 3, 4)
    kernel = kernel_with(barca_key_mappings=MAPPINGS)
    assert kernel.get("recent", partition={"day": 3}) == {"day=3": [(2, 2), (3, 3)]}
    assert new_project.calls() == ["3"]
    assert kernel.get("balance", partition={"day": 3}) == {"day=3": 6}
    assert new_project.calls() == ["1", "2", "3"]


@pytest.mark.parametrize("by", [0, 1])
def test_a_node_may_not_take_a_key_of_its_own_that_is_not_earlier(new_project, kernel_with, by):
    new_project.pipeline(SALES.replace("by=-1", f"by={by}"))
    sell(new_project, 1, 2)
    with pytest.raises(UsageError, match="takes its own key"):
        kernel_with(barca_key_mappings=MAPPINGS).get("balance")


def test_a_span_may_move_with_the_number_of_keys(new_project, kernel_with):
    class Newest(KeyMapping):
        gives_one = True

        def lookup(self, settings, node, upstream):
            return lambda *_: [key_id(["day"], upstream.axes[0][-1:])]

        def span(self, settings, node, upstream):
            return lambda _: range(len(upstream.axes[0]))[-1:]

    new_project.pipeline("""
        from barca import periods
        from barca.nodes import mapped
        @asset(partitions={"day": periods("day", "2025-01-01", "2025-01-05")})
        def rate(day): return day.day
        @asset(partitions={"n": partitions([1])}, inputs={"rate": mapped("newest", rate)})
        def price(n, rate): return rate
    """)
    kernel = kernel_with(barca_key_mappings={"newest": Newest()})
    assert kernel.get("price") == {"n=1": 5}
    new_project.edit("01-05", "01-04")
    assert kernel.get("price") == {"n=1": 4}


def test_barca_read_table(new_project, kernel_with):
    def barca_read_table(artifacts, columns, annotation):
        if annotation == list[tuple]:
            return [(n, each.load()) for n, each in zip(columns["n"], artifacts, strict=True)]
        return None

    new_project.pipeline("""
        from barca import window
        @asset(partitions={"n": partitions([1, 2])})
        def tens(n): return n * 10
        @asset(partitions={"n": partitions([2])}, inputs={"rows": window(tens, -1, 0)})
        def out(n, rows: list[tuple]): return rows
    """)
    assert kernel_with(barca_read_table).get("out") == {"n=2": [(1, 10), (2, 20)]}


def test_barca_split_table(new_project, kernel_with):
    def barca_split_table(value, columns):
        return [((), []), *[(tuple(row[name] for name in columns), [row]) for row in value]]

    new_project.pipeline("""
        @asset(partitions={"n": partitions([1, 2])}, batch="all")
        def out(n): return [{"n": 2}]
    """)
    assert kernel_with(barca_split_table).get("out") == {"n=1": [], "n=2": [{"n": 2}]}


# Reads and writes


class Row(ReadKind, WriteKind):
    """A row of a database that Barca cannot see. A file stands in for that."""

    noun = "row"

    def fingerprint(self, world, name):
        return json.loads(Path(world.root, "rows").read_text()).get(name, "")

    def problem(self, world, write):
        is_there = self.fingerprint(world, write.name) == write.fingerprint
        return None if is_there else f"row {write.name} is not as it left it"


@pytest.mark.parametrize("executor", EXECUTORS)
def test_barca_read_kinds(project, executor):
    project.pipeline("""
        import json
        from barca import observe
        @asset
        def rate():
            observe.read("row", "euro")
            return json.loads(unseen("rows"))["euro"]
    """)
    project.write("rows", '{"euro": "1", "yen": "1"}')
    with Kernel(
        project.root, plugins=[plugin(barca_read_kinds={"row": Row()})], executor=executor
    ) as kernel:
        assert kernel.get("rate") == "1"
        project.write("rows", '{"euro": "1", "yen": "2"}')
        assert executed(kernel, "rate") == 0
        project.write("rows", '{"euro": "2"}')
        assert kernel.status()["nodes"][0]["cache"]["detail"] == "row euro changed"
        assert kernel.get("rate") == "2"
    assert project.status()["rate"]["detail"] == "no plugin can check its row euro"


@pytest.mark.parametrize("executor", EXECUTORS)
def test_barca_write_kinds(project, executor):
    project.pipeline("""
        from barca import observe, untracked
        from barca.records import Write
        @asset
        def publish():
            with untracked(), open("rows", "w") as file:
                file.write('{"euro": "1"}')
            observe.write(Write("row", "euro", "1"))
    """)
    with Kernel(
        project.root, plugins=[plugin(barca_write_kinds={"row": Row()})], executor=executor
    ) as kernel:
        assert [executed(kernel, "publish"), executed(kernel, "publish")] == [1, 0]
        project.write("rows", "{}")
        assert kernel.status()["nodes"][0]["cache"]["detail"] == "row euro is not as it left it"
        kernel.get("publish")
    assert project.read("rows") == '{"euro": "1"}'
    assert project.status()["publish"]["detail"] == "no plugin can check its row euro"


def test_barca_tracker(new_project, kernel_with):
    class Suspicious:
        """It trusts no result whose step has read a file."""

        commit = close = world_changed = lambda self: None
        overtaken, waits_for = frozenset, str

        def before_attempts(self, steps):
            return True

        def record(self, step, outcome, overlapped):
            files = [read for read in outcome.reads if read.kind == "file"]
            return Effects(json.dumps(files) if files else "")

        def problems(self, node, result):
            return (Cause(Reason.READ_CHANGED, f"it read {read.name}") for read in result.reads)

    def barca_tracker(run):
        return Suspicious()

    new_project.write("in.txt", "text")
    new_project.pipeline(ONE + "@asset\ndef reader(): return open('in.txt').read()")
    kernel = kernel_with(barca_tracker)
    assert [executed(kernel, "one", "reader") for _ in range(2)] == [2, 1]
    assert kernel.status("reader")["nodes"][0]["cache"]["detail"] == "it read in.txt"


# Around a run


def test_barca_check_plan(new_project, kernel_with):
    def barca_check_plan(plan):
        if "pipeline.py:costly" in plan.treatments and not plan.request.is_dry:
            raise UsageError("costly is not for today", "Wait.")

    new_project.pipeline(ONE + "@asset(inputs={'one': one})\ndef costly(one): called('costly')")
    kernel = kernel_with(barca_check_plan)
    with pytest.raises(UsageError, match="not for today"):
        kernel.get("costly")
    assert (new_project.calls(), kernel.history()) == ([], [])
    assert kernel.status("costly")["total"] == 2 and kernel.get("one") == 1


def publish(runtime, node, blob):
    Path("published").write_text(str(10 // runtime.load(node, blob)))


def test_barca_followup(new_project, kernel_with):
    def barca_followup(run):
        def start(node, done):
            def ended(outcome):
                if outcome.failure:
                    run.fail(step.id, outcome.failure)
                run.warn("published", node.spec.id, str(step.status))
                done()

            step = node.steps[""]
            run.call(step.id, Call(f"{__name__}:publish", [step.result.blob]), ended)

        return SimpleNamespace(concerns=lambda node: node.name == "one", start=start)

    new_project.pipeline(
        ONE + "@asset(inputs={'_one': one})\ndef seen(_one): return unseen('published')"
    )
    kernel = kernel_with(barca_followup)
    assert kernel.get("seen") == "10"
    assert kernel.execute(Request(targets=["one"])).warnings == [
        ("published", "pipeline.py:one", "cached")
    ]
    new_project.edit("return 1", "return 0")
    report = kernel.execute(Request(targets=["one"]))
    assert "ZeroDivisionError" in report.error.error
    assert report.target_status("pipeline.py:one") == "failed"
    assert kernel.status("one")["nodes"][0]["cache"]["state"] == "cached"


class OneAtATime:
    def __init__(self):
        self.held, self.refusals, self.is_closed = None, 0, False

    def concerns(self, node):
        return node.name.startswith("limited")

    def admit(self, node):
        self.refusals += bool(self.held)
        self.held = self.held or node.name
        return self.held == node.name

    def release(self, node):
        assert self.held == node.name
        self.held = None

    def close(self):
        self.is_closed = True


def test_barca_admission(new_project, barca_kernel):
    def barca_admission(run):
        return limit

    new_project.write("barca.toml", "[execution]\npool_size = 2")
    new_project.pipeline("""
        @asset
        def limited_a(): wait_for("passed"); called("a")
        @asset
        def limited_b(): called("b"); raise ValueError
        @asset
        def limited_c(): called("c")
        @asset
        def free(): called("free"); open("passed", "w").close()
    """)
    limit = OneAtATime()
    kernel = barca_kernel(new_project.root, plugins=[plugin(barca_admission)], executor="process")
    assert kernel.execute(Request()).steps_executed == 4
    assert new_project.all_calls() == ["free", "a", "b", "c"]
    assert limit.refusals and limit.held is None and limit.is_closed


def test_a_run_can_be_cancelled_while_it_waits_for_admission(new_project, kernel_with):
    def barca_admission(run):
        return limit

    new_project.pipeline("@asset\ndef limited(): called('limited')")
    limit = OneAtATime()
    limit.held = "another run's"
    report = kernel_with(barca_admission).execute(Request(cancelled=lambda: limit.refusals > 1))
    assert (report.status, new_project.calls(), limit.is_closed) == ("cancelled", [], True)


def test_barca_filter(new_project, kernel_with, monkeypatch):
    def barca_filter(run):
        return lambda news: [
            item if isinstance(item, Outcome) else item._replace(data=item.data.upper())
            for item in news
        ]

    monkeypatch.setenv("TOKEN", "hunter2hunter2")
    new_project.pipeline(
        "from barca import secret\n@asset\ndef one(): print('with', secret('TOKEN'))"
    )
    kernel = kernel_with(barca_filter)
    report = kernel.execute(Request()).check()
    assert [block.text for block in kernel.ledger.logs(report.run_id)] == ["WITH ***"]


def test_barca_run_ending(new_project, kernel_with):
    runs = StateTable("runs_by_status", int)

    def barca_run_ending(report, state):
        state.put(runs, report.status, (runs.get(state, report.status) or 0) + 1)

    new_project.pipeline(ONE + "@asset\ndef broken(): raise ValueError")
    kernel = kernel_with(barca_run_ending)
    for target in "one", "broken", "one":
        kernel.execute(Request(targets=[target]))
    kernel.plan("one")
    assert runs.read(kernel.ledger) == {"success": 2, "failed": 1}


def test_barca_node_status(new_project, kernel_with):
    def barca_node_status(nodes):
        return {
            node.id: {"owner": node.options.tags["owner"]} for node in nodes if node.options.tags
        }

    new_project.pipeline(ONE + "@asset(tags={'owner': 'ann'})\ndef owned(): pass")
    nodes = kernel_with(barca_node_status).status()["nodes"]
    assert [(node["name"], node.get("owner")) for node in nodes] == [
        ("one", None),
        ("owned", "ann"),
    ]


def test_barca_diagnose(new_project, kernel_with):
    check = {"name": "licence", "ok": False, "detail": "it has run out", "data": {}}

    def barca_diagnose():
        return [check]

    report = resolve_name("barca_cli.maintenance.doctor:diagnose")(kernel_with(barca_diagnose))
    assert [found for found in report["checks"] if not found["ok"]] == [check]
    assert not report["ok"]


@pytest.mark.parametrize("executor", EXECUTORS)
def test_barca_step_runtime(new_project, barca_kernel, executor):
    def barca_step_runtime(context, host, plugins):
        def run(batch):
            for job in batch.jobs:
                yield Outcome(job.ticket, blob=values.dump([job.node.name, host.owns_process]))

        values = Values(context.artifacts, plugins, context.formats)
        return SimpleNamespace(
            run=run,
            can_run=lambda batch: True,
            is_reusable=True,
            templates=None,
            close=lambda: None,
        )

    new_project.pipeline(ONE)
    kernel = barca_kernel(new_project.root, plugins=[plugin(barca_step_runtime)], executor=executor)
    assert (kernel.get("one"), new_project.calls()) == (["one", executor == "process"], [])

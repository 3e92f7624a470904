"""Finding plugins: real distributions on a temporary path, and objects given to a kernel."""

import os
import shutil
import sys
import textwrap
import threading
import time
from contextlib import contextmanager
from decimal import Decimal
from types import SimpleNamespace

import pytest

import barca_checks
from barca import BarcaError, Kernel, hookimpl
from barca.errors import UsageError
from barca.rules import NodeKind

IMPORTS = "from barca import hookimpl\nfrom barca.plugins import LazyCommand, lazy\n"
FORMAT = "@hookimpl\ndef barca_serializers(): return {{{!r}: None}}\n"


@pytest.fixture
def install(project, tmp_path):
    """Lays a distribution out as an installer does, in a folder that `barca` has on its path."""
    site = tmp_path / "site"
    project.env.update(PYTHONPATH=str(site), XDG_CACHE_HOME=str(tmp_path / "cache"))

    def install(name, source, entry=None, site=site, version="1.0", **modules):
        for folder in (info := site / f"{name}-{version}.dist-info"), site / name:
            folder.mkdir(parents=True, exist_ok=True)
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
        (info / "entry_points.txt").write_text(f"[barca]\n{entry or f'{name} = {name}'}\n")
        for module, text in {"__init__": source, **modules}.items():
            (site / name / f"{module}.py").write_text(IMPORTS + textwrap.dedent(text))
        return site / name

    project.pipeline("@asset\ndef one(): return 1")
    return install


def plugins(project):
    return {plugin["name"]: plugin for plugin in project.json("plugins")["plugins"]}


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import not_installed", "No module named 'not_installed'"),
        ("raise SystemExit('goodbye')", "goodbye"),
        ("BARCA_API = 3", "needs plugin API 3"),
        (
            "BARCA_API = 1\n@hookimpl\ndef barca_link(nodes): pass",
            "barca_link has changed in API 2",
        ),
        ("@hookimpl\ndef barca_evnet(): pass", "barca_evnet"),
        ("@hookimpl\ndef barca_event(evnet): pass", "evnet"),
        ("def barca_event(event): pass", "not marked with @hookimpl"),
        ("@hookimpl\ndef barca_executors(): return ['mine']", "failed in barca_executors"),
    ],
)
def test_a_broken_plugin_gives_one_error_that_names_it(project, install, source, cause):
    install("acme", source, "faulty = acme")
    done = project.barca("get", code=3)
    (error,) = done.stderr.splitlines()
    assert "the plugin 'faulty' of acme" in error and cause in error and "disable_plugins" in error


def test_a_plugin_for_the_first_api_works_if_none_of_its_hooks_has_changed(project, install):
    install("acme", "BARCA_API = 1\n@hookimpl\ndef barca_hash_value(value): return 'the same'")
    project.pipeline("""
        from decimal import Decimal
        @sensor
        def price(): return Decimal(unseen("price"))
        @asset(inputs={"price": price})
        def shown(price): return str(price)
    """)
    for price in "1", "2":
        project.write("price", price)
        assert project.get("shown") == "1"


def test_results_follow_the_code_of_a_kind_that_replaces_asset(project, install):
    assert project.get() == 1
    package = install("acme", """
        from barca.rules import NodeKind
        class Scaled(NodeKind):
            def result(self, returned): return lazy("acme.scale:scale")(returned)
        @hookimpl
        def barca_node_kinds(): return {"asset": Scaled()}
    """, scale="def scale(n): return n * 10")  # fmt: skip
    project.write("barca.toml", 'disable_plugins = ["builtin:asset"]')
    assert project.get() == 10
    assert project.json("get")["steps_executed"] == 0
    (package / "scale.py").write_text("def scale(n): return n * 200")
    assert project.get() == 200
    project.edit("(returned)", "(-returned)", package / "__init__.py")
    assert project.get() == -200
    project.write("barca.toml", 'disable_plugins = ["acme"]')
    assert project.get() == 1


def test_results_follow_the_code_and_settings_of_a_kind_given_as_an_object(project):
    class Scaled(NodeKind):
        def __init__(self, factor):
            self.factor = factor

        def result(self, returned):
            return returned * self.factor

    class Negated(Scaled):
        def result(self, returned):
            return -super().result(returned)

    def get(**kinds):
        plugin = SimpleNamespace(barca_node_kinds=hookimpl(lambda: kinds))
        with Kernel(project.root, plugins=[plugin], executor="inline") as kernel:
            return kernel.get("one"), len(project.calls())

    project.pipeline("@asset\ndef one(): called('one'); return 1")
    assert get() == (1, 1)
    assert [get(asset=Scaled(2)), get(asset=Scaled(2)), get(asset=Scaled(3))] == [
        (2, 1),
        (2, 0),
        (3, 1),
    ]
    assert get(asset=Negated(3)) == (-3, 1)

    class Factor:
        def __init__(self, compute):
            self.compute, self.lock, self.itself = compute, threading.Lock(), self

        def __rmul__(self, number):
            return int(number * self.compute())

    def constant(number):
        return Scaled(Factor(lambda: number))

    kinds = [constant(Decimal(4)), constant(Decimal(4)), constant(Decimal(5))]
    kinds += [Scaled(Factor(lambda: 6)), Scaled(Factor(lambda: 7))]
    assert [get(asset=kind) for kind in kinds] == [(4, 1), (4, 0), (5, 1), (6, 1), (7, 1)]


def test_a_disabled_plugin_is_never_imported(project, install):
    install("acme", "raise RuntimeError")
    project.write("barca.toml", 'disable_plugins = ["acme", "process"]')
    assert not {"acme", "process"} & set(plugins(project))
    assert "no executor named 'process'" in project.error("get")
    assert project.get("--executor", "inline") == 1


@pytest.mark.parametrize(("wrong", "right"), [("proces", "process"), ("builtin:jsno", "json")])
def test_disabling_what_is_not_there_is_refused(new_project, wrong, right):
    new_project.write("barca.toml", f'disable_plugins = ["{wrong}"]')
    with pytest.raises(BarcaError, match=f"Did you mean '{right}'"):
        Kernel(new_project.root, store="memory")


def test_a_part_whose_library_is_missing_is_named(project, install):
    source = "@hookimpl\ndef barca_executors(): return {'far': lazy('acme.far:Far')}"
    install("acme", source, far="import not_installed")
    assert project.get() == 1
    error = project.error("get", "--executor", "far", "--refresh-all", code=3)
    assert "acme.far:Far" in error and "not_installed" in error


def test_two_plugins_with_one_name_are_refused(project, install):
    install("acme", "", "same = acme")
    install("zenith", "", "same = zenith")
    assert "acme and zenith both have a plugin 'same'" in project.error("get", code=3)


def test_the_same_plugin_twice_counts_once(project, install, tmp_path):
    install("acme", FORMAT.format("new"), "acme = acme\nalias = acme", version="2.0")
    install("acme", "", "acme = acme.moved", site=tmp_path / "older")
    project.env["PYTHONPATH"] += f":{tmp_path / 'older'}"
    found = plugins(project)
    assert found["acme"]["version"] == "2.0" and "alias" not in found


def test_a_built_in_part_is_replaced_only_on_request(project, install):
    install("acme", """
        import types
        @hookimpl
        def barca_serializers():
            return {"json": types.SimpleNamespace(
                accepts=bool, dump=lambda value, out: out.write(b"1.0"), load=lambda _: 1.0)}
    """)  # fmt: skip
    error = project.error("get", code=3)
    assert "'builtin' and 'acme' both have the serializer 'json'" in error
    project.write("barca.toml", error[error.index("disable_plugins") :].rstrip("."))
    assert project.barca("get", "-o", "value").stdout.strip() == "1.0"


def test_the_table_follows_installs_edits_and_removals(project, install, tmp_path):
    def formats():
        return plugins(project).get("acme", {}).get("hooks", {}).get("barca_serializers")

    install("other", "")
    assert formats() is None
    package = install("acme", "from acme.hooks import *", hooks=FORMAT.format("one"))
    assert formats() == ["one"]
    before = (package / "hooks.py").stat()
    (package / "hooks.py").write_text(IMPORTS + FORMAT.format("three"))
    os.utime(package / "hooks.py", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert formats() == ["three"]
    checkout = tmp_path / "checkout"
    checkout.mkdir()
    (checkout / "acme.py").write_text(IMPORTS + FORMAT.format("shadow"))
    project.env["PYTHONPATH"] = f"{checkout}:{package.parent}"
    assert formats() == ["shadow"]
    shutil.rmtree(package.parent / "acme-1.0.dist-info")
    assert formats() is None


def test_a_process_with_older_code_does_not_spoil_the_table(project, install):
    file = install("acme", FORMAT.format("old")) / "__init__.py"
    project.python(f"""
        import acme, barca, pathlib
        pathlib.Path({str(file)!r}).write_text({IMPORTS + FORMAT.format("newer")!r})
        barca.Kernel()
    """)
    assert plugins(project)["acme"]["hooks"] == {"barca_serializers": ["newer"]}


def test_a_plugin_is_imported_only_when_it_is_needed(project, install):
    install("acme", "import sys\nprint('imported', file=sys.stderr)\n" + FORMAT.format("x"))
    time.sleep(0.03)  # The table is not kept while a plugin's files are this new.
    assert "imported" in project.barca("get").stderr
    assert "imported" not in project.barca("get", "--refresh-all").stderr


def test_editing_a_plugin_rebuilds_the_cached_graph(project, install):
    source = "@hookimpl\ndef barca_link(nodes): lazy('acme.later:link')(nodes)"
    later = """def link(nodes):
        for id, node in nodes.items():
            nodes[id] = node._replace(options=node.options._replace(description={!r}))
    """
    package = install("acme", source, later=later.format("first"))
    assert project.json("list")["nodes"][0]["description"] == "first"
    (package / "later.py").write_text(later.format("the second"))
    assert project.json("list")["nodes"][0]["description"] == "the second"


def test_the_package_around_a_plugin_module_stays_project_code(project, install):
    package = install("acme", "", "acme = acme.plugin", plugin="", rates="RATE = 1")
    project.pipeline("from acme.rates import RATE\n@asset\ndef rate(): return RATE")
    (package.parent / "acme-1.0.dist-info/RECORD").write_text("editable.py,,\n")
    assert project.get() == 1
    (package / "rates.py").write_text("RATE = 22")
    assert project.get() == 22


def test_objects_reach_workers_unless_only_the_coordinator_needs_them(project):
    class Marker:
        @hookimpl
        @contextmanager
        def barca_wrap_step(self, node):
            os.environ["MARK"] = f"{node.name} {os.getpid()}"
            yield

    class Listener:
        def __init__(self):
            self.finished = threading.Event()  # This does not pickle.

        @hookimpl
        def barca_event(self, event):
            self.finished.set()

    project.pipeline("import os\n@task\ndef mark(): return os.environ['MARK'].split()")
    with Kernel(project.root, plugins=[listener := Listener(), Marker(), barca_checks]) as kernel:
        name, pid = kernel.run("mark")
    assert name == "mark" and int(pid) != os.getpid() and listener.finished.is_set()


def test_a_module_beside_the_script_reaches_workers(project):
    project.write("mine.py", IMPORTS + "@hookimpl\ndef barca_wrap_step(): raise KeyError('here')")
    project.pipeline("@asset\ndef one(): return 1")
    assert "KeyError: 'here'" in project.python("""
        import barca, mine
        try:
            barca.Kernel(plugins=[mine]).get("one")
        except barca.BarcaError as error:
            print(error)
    """)


class Wrapper:
    @hookimpl
    def barca_wrap_step(self):
        return None


def test_an_object_that_cannot_reach_a_worker_is_named(project, monkeypatch):
    project.pipeline("@asset\ndef one(): return 1")
    locked, unimportable = Wrapper(), type(sys)("only_here")
    locked.lock = threading.Lock()
    unimportable.barca_wrap_step = Wrapper().barca_wrap_step
    monkeypatch.setitem(sys.modules, "only_here", unimportable)
    for plugin, name in (locked, "Wrapper"), (unimportable, "only_here"):
        with Kernel(project.root, plugins=[plugin]) as kernel:
            with pytest.raises(
                BarcaError, match=f"the plugin '{name} .* cannot be sent to a worker"
            ):
                kernel.get("one")


def test_a_class_or_a_name_in_place_of_an_instance_is_refused(new_project):
    with pytest.raises(BarcaError, match=r"'Wrapper .* is a class"):
        Kernel(new_project.root, store="memory", plugins=[Wrapper])
    with pytest.raises(BarcaError, match="'barca_text' is a name"):
        Kernel(new_project.root, store="memory", plugins=["barca_text"])


@pytest.mark.parametrize(
    "name", "builtin checks cli dask frames fsspec otel postgres process serve sqlite".split()
)
def test_an_unknown_setting_is_refused_even_if_its_plugin_is_not_used(tmp_path, monkeypatch, name):
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", "none")  # Else that plugin is not loaded.
    (tmp_path / "barca.toml").write_text(f"[plugins.{name}]\nworkers = 4")
    with pytest.raises(UsageError, match=f"unknown setting 'plugins.{name}.workers'"):
        Kernel(tmp_path)


def test_only_a_plugin_that_states_its_settings_has_them_checked(project, install):
    project.write("barca.toml", "[plugins.acme]\nurl = 'x'\n[plugins.older]\nanything = 1")
    install("acme", "BARCA_SETTINGS = {'url': str}")
    install("older", "")
    project.json("list")
    project.write("barca.toml", "[plugins.acme]\nurl = 1")
    assert "plugins.acme.url is 1" in project.error("list")

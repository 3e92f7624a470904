"""Keys, their sources, and selecting them."""

import datetime
import json
import os
import random
from contextlib import suppress

import pytest

from barca import BarcaError

KEYED = """
    @asset(partitions={{"k": partitions({keys})}})
    def raw(k):
        called(f"raw{{k}}")
        assert str(k) not in unseen("broken").split()
        return k
    @asset(partitions={{"k": partitions_from(raw)}})
    def twice(k, raw):
        called(f"twice{{k}}")
        return raw * 2
    @asset(inputs={{"all": collect(twice)}})
    def out(all): return all
"""


def test_adding_removing_and_reordering_keys(project, kernel):
    for keys, calls in (
        ([1, 2], 4),
        ([1, 2], 0),
        ([2, 1], 0),
        ([2, 1, 3], 2),
        ([3], 0),
        ([], 0),
        ([1], 0),
    ):
        project.pipeline(KEYED.format(keys=keys))
        assert (kernel.get("out"), len(project.calls())) == ([key * 2 for key in keys], calls)


def test_a_failure_skips_its_own_key_only(project, kernel):
    project.pipeline(KEYED.format(keys=[1, 2, 3])), project.write("broken", "2")
    with pytest.raises(BarcaError, match=r"raw\[k=2\]"):
        kernel.get("out")
    assert project.calls() == ["raw1", "raw2", "raw3", "twice1", "twice3"]
    assert kernel.status("twice")["nodes"][1]["partitions"]["missing_keys"] == ["k=2"]
    project.write("broken", "")
    assert (kernel.get("out"), project.calls()) == ([2, 4, 6], ["raw2", "twice2"])


def test_a_key_starts_as_soon_as_its_own_input_is_ready(project):
    project.env["BARCA_POOL_SIZE"] = "2"
    project.pipeline("""
        @asset(partitions={"k": partitions(["slow", "quick"])})
        def first(k):
            if k == "slow": wait_for("quick")
        @asset(partitions={"k": partitions_from(first)})
        def second(k):
            open(k, "w").close()
            return k
    """)
    assert project.get("second") == {"k=slow": "slow", "k=quick": "quick"}


def test_keys_keep_their_type_and_never_collide(project, kernel):
    keys = [
        1,
        "1",
        datetime.date(2026, 3, 1),
        "2026-03-01",
        "",
        "a,k=b",
        "\x011",
        "\0",
        "\ud800",
        "é/..",
    ]
    project.pipeline(
        "import datetime\n" + "\n".join(line[4:] for line in KEYED.format(keys=ascii(keys)).splitlines())
        .replace("raw * 2", "raw").replace("{k}", "{k!a}")
    )  # fmt: skip
    assert kernel.get("out") == keys
    assert list(kernel.get("raw").values()) == keys
    assert len(project.calls()) == 2 * len(keys)


GRID = """
    from datetime import date
    @asset(partitions={"region": partitions(["us", "eu"])})
    def rate(region): return len(region)
    @asset(inputs={"rate": rate}, partitions={
        "region": partitions_from(rate), "day": partitions([date(2026, 1, d) for d in (1, 2, 3)])})
    def sales(region, day, rate):
        called(f"{region}{day.day}")
        return rate * day.day
    @asset(inputs={"all": collect(sales)})
    def total(all): return all
"""


def test_dimensions_multiply_in_declared_order(project, kernel):
    project.pipeline(GRID)
    assert kernel.get("total") == [2, 4, 6, 2, 4, 6]
    assert next(iter(kernel.get("sales"))) == "day=2026-01-01,region=us"


@pytest.mark.parametrize(
    ("selection", "calls"),
    [
        (["region=eu"], ["eu1", "eu2", "eu3"]),
        (["day=2026-01-01,2026-01-03", "region=us"], ["us1", "us3"]),
        (["day=2026-01-02..2026-01-03"], ["eu2", "eu3", "us2", "us3"]),
        (["day=2026-01-03..2026-02-01", "region=us"], ["us3"]),
        (['{"region": "eu", "day": ["2026-01-01"]}'], ["eu1"]),
    ],
)
def test_selecting_keys(project, selection, calls):
    project.pipeline(GRID)
    project.barca("get", *(word for part in selection for word in ("--partition", part)))
    assert project.calls() == calls


def test_a_wrong_selection_is_refused(project):
    project.pipeline(GRID)
    assert "Did you mean 'eu'?" in project.error("get", "sales", "--partition", "region=eur")
    assert "needs every key" in project.error("get", "total", "--partition", "region=eu")
    assert project.calls() == []


def test_a_refreshed_key_reaches_a_node_that_was_unchanged_as_a_whole(project, kernel):
    project.pipeline(
        KEYED.format(keys=[1, 2]).replace("return k", "return k + len(unseen('bump'))")
    )
    kernel.get("out"), kernel.get("out"), project.write("bump", "x")
    kernel.get("raw", refresh="raw", partition="k=2"), project.calls()
    assert (kernel.get("out"), project.calls()) == ([2, 6], ["twice2"])


SOURCED = """
    import ast
    @{kind}
    def source(): return ast.literal_eval(open("source").read())
    @asset(partitions={{"k": partitions_from(source)}})
    def rows(k{parameter}):
        called(k)
        return {value}
"""


@pytest.mark.parametrize("kind", ["sensor", "asset"])
def test_each_key_of_a_dict_depends_on_its_own_value(project, kernel, kind):
    project.pipeline(SOURCED.format(kind=kind, parameter=", source", value="source"))
    project.write("source", "{1: (1,), 'b': [2]}")
    assert kernel.get("rows") == {"k=1": (1,), "k=b": [2]}
    project.calls(), project.write("source", "{'c': 0, 'b': [3], 1: (1,)}")
    assert (kernel.get("rows"), project.calls()) == (
        {"k=c": 0, "k=b": [3], "k=1": (1,)},
        ["b", "c"],
    )


@pytest.mark.parametrize("seed", range(int(os.environ.get("RANDOM_PROJECTS", 2))))
def test_changes_to_a_long_dict_reach_just_their_own_keys(project, kernel, seed):
    project.pipeline("""
        import json
        @sensor
        def items(): return json.loads(unseen("items"))
        @asset(partitions={"k": partitions_from(items)})
        def each(k, items):
            called(f"{k}:{items}")
            assert items >= 0
            return items
        @asset(partitions={"k": partitions_from(each)})
        def twice(k, each): return each * 2
        @asset(inputs={"all": collect(twice)})
        def out(all): return all
    """)
    rng, items, computed = random.Random(seed), {f"k{n}": 0 for n in range(190)}, set()
    for turn in range(16):
        key, change = rng.choice(list(items)), rng.choice(["set"] * 4 + ["add", "drop", "fail"])
        if change == "add":
            items[f"new{turn}"] = 0
        elif change == "drop":
            del items[key]
        else:
            items[key] = rng.randrange(3)
        if change == "fail" or rng.random() < 0.3:  # A run that leaves the change undone.
            project.write("items", json.dumps({**items, key: -1} if change == "fail" else items))
            with suppress(BarcaError):
                kernel.get("twice", partition=None if change == "fail" else f"k={min(items)}")
            computed.update(project.calls())
        project.write("items", json.dumps(items))
        assert kernel.get("out") == [value * 2 for value in items.values()]
        wanted = {f"{key}:{value}" for key, value in items.items()}
        assert project.calls() == sorted(wanted - computed)
        computed |= wanted


def test_a_list_gives_keys_and_counts_only_if_it_is_passed(project, kernel):
    for parameter, calls in ("", ["b"]), (", source", ["a", "b"]):
        project.pipeline(SOURCED.format(kind="sensor", parameter=parameter, value="k"))
        project.write("source", "['a']"), kernel.get("rows"), project.calls()
        project.write("source", "['a', 'b']"), kernel.get("rows")
        assert project.calls() == calls


@pytest.mark.parametrize(("value", "said"), [("5", "holds no partition keys"), ("[1.5]", "float")])
def test_a_source_with_no_keys_in_it_is_an_error(project, value, said):
    (
        project.pipeline(SOURCED.format(kind="sensor", parameter="", value="k")),
        project.write("source", value),
    )
    assert said in project.error("get", "rows", code=1)


def test_keys_are_unknown_until_their_source_has_run(project):
    project.pipeline(SOURCED.format(kind="asset", parameter="", value="k"))
    assert project.status()["rows"]["state"] == "unknown"


def test_computed_keys_are_found_afresh_by_a_warm_kernel(project):
    project.pipeline(
        "KEYS = unseen('keys').split()\n@asset(partitions={'k': partitions(KEYS)})\ndef out(k): pass"
    )
    seen = project.python("""
        import barca
        for keys in "a", "a b":
            open("keys", "w").write(keys)
            print(len(barca.get("out")))
    """)
    assert seen.split() == ["1", "2"]


def test_keys_from_the_environment_follow_it(project):
    project.pipeline(
        "import os\n@asset(partitions={'k': partitions(os.environ.get('K').split())})\ndef out(k): pass"
    )
    for key in "ab":
        project.env["K"] = key
        assert list(project.get("out")) == [f"k={key}"]


def test_keys_made_of_constants_are_not_computed_again_for_what_the_file_does_beside(project):
    project.pipeline("""
        import warnings
        warnings.filterwarnings("ignore")
        called("import")
        COUNT = 2
        @asset(partitions={"k": partitions([str(i) for i in range(COUNT)])})
        def out(k): return k
    """)
    first = project.get("out")
    assert "import" in project.calls()
    assert project.get("out") == first
    assert project.calls() == []


@pytest.mark.parametrize(
    "change",
    [
        "config.COUNT = count()",
        "setattr(config, 'COUNT', count())",
        "vars(config).update(COUNT=count())",
        "config.__dict__['COUNT'] = count()",
        "import loader; loader.load(count())",
        "config.EXTRA.extend(['x'] * (count() - 1))",
        "[setattr(each, 'COUNT', count()) for each in [config]]",
        "import importlib; importlib.import_module('config').COUNT = count()",
        "import sys; sys.modules['config'].COUNT = count()",
    ],
)
def test_keys_follow_a_constant_that_an_import_changes(project, change):
    project.write("config.py", "COUNT = 1\nEXTRA = []")
    project.write("loader.py", "import config\ndef load(n): config.COUNT = n")
    project.pipeline(f"""
        import config, os
        def count(): return int(os.environ["COUNT"])
        {change}
        @asset(partitions={{"k": partitions([str(i) for i in range(config.COUNT)] + config.EXTRA)}})
        def part(k): return 1
        @asset(inputs={{"parts": collect(part)}})
        def out(parts): return len(parts)
    """)
    for count in 1, 2:
        project.env["COUNT"] = str(count)
        assert project.get("out") == count


@pytest.mark.parametrize(
    "choice",
    [
        "from base import *\nif os.environ['STAGE'] == 'prod':\n    from stages.prod.base import *",
        "from base import *\nif (stage := os.environ['STAGE']) == 'prod':\n    from stages.prod.base import *",
        "sys.path.insert(0, 'stages/' + os.environ['STAGE'])\nfrom base import KEYS",
    ],
)
def test_keys_follow_the_settings_that_a_variable_chooses(project, choice):
    project.write("base.py", "KEYS = ['dev']")
    project.write("stages/prod/base.py", "KEYS = ['prod']")
    node = "@asset(partitions=dict(k=partitions(sorted(KEYS))))\ndef out(k): return k"
    project.pipeline(f"import os, sys\n{choice}\n{node}")
    for stage in "dev", "prod":
        project.env["STAGE"] = stage
        assert list(project.get("out")) == [f"k={stage}"]


@pytest.mark.parametrize(
    "shadowing",
    ["sys.path.insert(0, 'prod')", "sys.path[:0] = ['prod']", "sys.path = ['prod', *sys.path]"],
)
@pytest.mark.parametrize("dimensions", ["{'k': partitions(KEYS)}", "DIMENSIONS"])
def test_a_constant_comes_from_the_module_that_python_would_import(project, shadowing, dimensions):
    settings = (
        "from barca import partitions\nKEYS = [{0!r}]\nDIMENSIONS = dict(k=partitions([{0!r}]))"
    )
    project.write("base.py", settings.format("dev"))
    project.pipeline(f"""
        import sys
        {shadowing}
        from base import DIMENSIONS, KEYS
        @asset(partitions={dimensions})
        def out(k): return k
    """)
    for key in "first", "second":
        project.write("prod/base.py", settings.format(key))
        assert list(project.get("out")) == [f"k={key}"]


@pytest.mark.parametrize(
    ("loading", "keys"),
    [
        ("for name in names(): importlib.import_module(name)", "sorted(SOURCES)"),
        ("for name in names(): importlib.import_module(name)", "SOURCES"),
        ("LOADED = [__import__(name) for name in names()]", "sorted(SOURCES)"),
        ("import framework; framework.setup(names())", "sorted(SOURCES)"),
    ],
)
def test_keys_follow_a_registry_that_plugins_fill(project, tmp_path_factory, loading, keys):
    installed = tmp_path_factory.mktemp("installed") / "site-packages"
    installed.mkdir()
    (installed / "framework.py").write_text("def setup(names): list(map(__import__, names))")
    project.env["PYTHONPATH"] = str(installed)
    project.write("registry.py", "SOURCES = []")
    project.pipeline(f"""
        import importlib, os
        from registry import SOURCES
        def names(): return [f"plugins.{{file[:-3]}}" for file in os.listdir("plugins") if ".py" in file]
        {loading}
        @asset(partitions={{"k": partitions({keys})}})
        def out(k): return k
    """)
    for count, name in enumerate("ab", 1):
        project.write(f"plugins/{name}.py", f"import registry\nregistry.SOURCES.append('{name}')")
        assert len(project.get("out")) == count


def test_a_pinned_node_s_new_key_has_to_be_asked_for(project):
    project.pipeline(
        "@asset(partitions={'k': partitions(['a'])}, freshness=Manual)\ndef model(k): called(k)"
    )
    project.get("model", "--refresh", "model"), project.edit("['a']", "['a', 'b c']")
    assert "--refresh model --partition 'k=b c'" in project.error("get", "model")
    project.get("model", "--refresh", "model", "--partition", "k=b c"), project.get("model")
    assert project.calls() == ["a", "b c"]


def test_too_many_keys_are_refused(project):
    project.pipeline(
        "import itertools\n@asset(partitions={'k': partitions(itertools.count())})\ndef out(k): pass"
    )
    assert "more than 1,000,000 partition keys" in project.error("get", "out")

"""A sink holds the current result, whole, and nothing else."""

import csv
import json
import pickle
import shutil

import duckdb
import pandas as pd
import polars as pl
import pytest


def tree(project, folder):
    """Without a dataset's own records."""
    root = project.root / folder
    names = (str(path.relative_to(root)) for path in root.rglob("*") if path.is_file())
    return sorted(name for name in names if "_barca_sink" not in name)


def test_a_table_in_every_format(project):
    project.pipeline("""
        import pandas as pd
        @asset()
        @sink("out/t.parquet")
        @sink("out/t.feather")
        @sink("out/t.csv")
        @sink("out/t.json")
        @sink("out/t.jsonl")
        @sink("out/t.pkl")
        @sink("out/t.data")
        @sink("out/t.txt", serializer="csv")
        def table():
            return pd.DataFrame({"zip": ["007", None], "x": [1.0, 2.5]}, pd.Index(["a", "b,c"], name="id"))
        @asset()
        @sink("out/rows.csv")
        def rows(): return [{"a": 1}, {"a": 2, "b": [""]}]
    """)
    project.barca("get")
    frame = pd.DataFrame({"zip": ["007", None], "x": [1.0, 2.5]}, pd.Index(["a", "b,c"], name="id"))
    readers = dict(
        parquet=pd.read_parquet, data=pd.read_parquet, feather=pd.read_feather, pkl=pd.read_pickle
    )
    for ending, read in readers.items():
        pd.testing.assert_frame_equal(read(project.root / f"out/t.{ending}"), frame)
    assert (
        project.read("out/t.csv")
        == project.read("out/t.txt")
        == 'id,zip,x\na,"007",1.0\n"b,c",,2.5\n'
    )
    rows = [{"id": "a", "zip": "007", "x": 1.0}, {"id": "b,c", "zip": None, "x": 2.5}]
    assert json.loads(project.read("out/t.json")) == rows
    assert list(map(json.loads, project.read("out/t.jsonl").splitlines())) == rows
    assert project.read("out/rows.csv") == 'a,b\n1,\n2,"[""""]"\n'


FORMULAS = [
    "=1+1", "@SUM(A1)", "-2+cmd|' /C calc'!A0", "+A1", "-2+3", "+1/0", "\t=A1", "\r=A1", " \n=A1",
    "\xa0=A1", "\ufeff=A1", "＝A1", "- item", "@ada+cmd|'x'!A0", "+358401234*A1", "=",
]  # fmt: skip
HARMLESS = [
    "-5", "+5", "-.5", "-1.5e-3", "-1,234.50", "-5%", "-$5", "-5 €", "+1 (555) 123", "+358 40 123",
    "+49 30/123456", "+1-555-123-4567 x12", "@ada", "@ada_l.b", "@élodie", "@ada@example.social",
    "a=b", "-", "---", "'=1",
]  # fmt: skip


def test_formulas_are_escaped_in_a_csv_file_and_nothing_else_is(project):
    cells = FORMULAS + HARMLESS
    project.pipeline(f"""
        import pyarrow as pa
        @asset()
        @sink("safe.CSV")
        @sink("safe.txt", serializer="csv")
        @sink("exact.csv", escape_formulas=False)
        @sink("exact/", serializer="csv")
        @sink("safe/", serializer="csv", escape_formulas=True)
        def cells():
            text = pa.array({cells!r})
            kinds = [text, text.dictionary_encode(), text.cast("string_view"), text.cast("binary")]
            return pa.table([*kinds, [-1] * len(text)], names=["=a", "b", "c", "d", "n"])
    """)
    project.barca("get")
    escaped = ["'=a", *(f"'{cell}" for cell in FORMULAS), *HARMLESS]
    for name in "safe.CSV", "safe.txt", "safe/part-0.csv", "exact.csv", "exact/part-0.csv":
        header, *wanted = escaped if name.startswith("safe") else ["=a", *cells]
        with open(project.root / name, newline="", encoding="utf-8") as file:
            rows = list(csv.reader(file))
        assert rows == [[header, "b", "c", "d", "n"], *([cell] * 4 + ["-1"] for cell in wanted)]


@pytest.mark.parametrize(
    "prefix", ["{}/out", "file://{}/out", "local://{}/out"], ids=["path", "file", "local"]
)
def test_a_sink_is_repaired_and_otherwise_left_alone(project, prefix):
    out = prefix.format(project.root)
    project.pipeline(f"""
        @asset()
        @sink("{out}/n.pkl")
        @sink("{out}/set/")
        def n():
            called("n"); return {{"n": (1,)}}
    """)
    file, part = project.root / "out/n.pkl", project.root / "out/set/part-0.jsonl"
    project.barca("get")
    written = file.stat().st_ctime_ns, part.stat().st_ctime_ns
    project.barca("get")
    assert (file.stat().st_ctime_ns, part.stat().st_ctime_ns) == written
    file.write_text("edited"), part.unlink()
    project.barca("get")
    assert (pickle.loads(file.read_bytes()), project.calls()) == ({"n": (1,)}, ["n"])
    assert tree(project, "out") == ["n.pkl", "set/part-0.jsonl"]


def test_distinct_keys_never_share_a_file_and_a_removed_key_takes_its_own(project):
    keys = [1, "1", "a", "A", "../../up", "", "x" * 300, "x" * 301]
    project.pipeline(f"""
        @asset(partitions={{"k": partitions({keys!r})}})
        @sink("out/v.json")
        @sink("set/")
        def v(k): return k
    """)

    def held(folder):
        names = tree(project, folder)
        return sorted((json.loads(project.read(f"{folder}/{name}")) for name in names), key=repr)

    project.barca("get")
    assert held("out") == held("set") == sorted(keys, key=repr)
    assert len({name.lower() for name in tree(project, "out")}) == len(keys)
    project.edit("1, '1', 'a', ", "'1', ")
    project.barca("get", "v", "--partition", "k=A")
    assert len(held("out")) == len(held("set")) == len(keys)
    project.barca("get")
    assert held("out") == held("set") == sorted(["1", *keys[3:]], key=repr)


def test_a_dataset_mirrors_its_asset(project):
    project.write("days", "mon mon mon a/b")
    project.pipeline("""
        import polars as pl
        @asset(partitions={"shop": partitions(["s 1", "s2"])})
        @sink("sales/", partition_by=["day"], rows_per_file=2)
        @sink("as_csv/", serializer="csv")
        @sink("as_json/", serializer="json", partition_by=["day"])
        def sales(shop):
            days = [*open("days").read().split(), None]
            return pl.LazyFrame({"shop": shop, "day": days, "n": range(len(days))})
    """)
    project.barca("get")
    null = "day=__HIVE_DEFAULT_PARTITION__"
    parts = [f"{null}/part-0", "day=a%2Fb/part-0", "day=mon/part-0", "day=mon/part-1"]
    assert tree(project, "sales")[:4] == [f"shop=s%201/{part}.parquet" for part in parts]
    wanted = [(s, d, n) for s in ("s 1", "s2") for n, d in enumerate(["mon"] * 3 + ["a/b", None])]
    for files in ("sales/**/*.parquet", "as_csv/**/*.csv", "as_json/**/*.jsonl"):
        query = f"select shop, day, n from '{project.root}/{files}' order by shop, n"
        assert duckdb.sql(query).fetchall() == wanted
    assert pl.read_parquet(project.root / "sales").height == 10
    # Even with no record of what was written before.
    shutil.rmtree(project.root / ".barca")
    project.write("days", "mon"), project.edit('"s 1", ', ""), project.barca("get")
    parts = [f"shop=s2/{day}/part-0.parquet" for day in (null, "day=mon")]
    assert tree(project, "sales") == parts
    assert not list(project.root.glob(".barca-*"))


def test_a_sink_that_fails_loses_nothing(project):
    project.write("mine/notes.txt", "keep"), project.write("n", "1")
    project.pipeline("""
        @asset()
        @sink("mine/")
        def a(): return 1
        @asset()
        @sink("b.json")
        def b():
            called("b"); return [1, object] if open("n").read() == "2" else [1]
        @asset()
        @sink("c.parquet")
        def c(): return {1, 2}
    """)
    assert "files that Barca did not write" in project.error("get", "a", code=1)
    assert "a set cannot be written as parquet" in project.error("get", "c", code=1)
    project.get("b"), project.write("n", "2")
    for _ in range(2):
        assert "JSON cannot hold a type" in project.error("get", "b", code=1)
    assert (project.read("b.json"), project.calls(), tree(project, "mine")) == (
        "[1]",
        ["b", "b"],
        ["notes.txt"],
    )
    assert not list(project.root.glob(".barca-*"))


@pytest.mark.parametrize(
    "first, second",
    [
        ("a.json", "./a.json"),
        ("set/", "set/x.json"),
        ("set/in/", "set/"),
        ("link/x.json", "set/"),
        ("link/", "file://ROOT/other/../set/"),
        ("~/a.json", "a.json"),
        ("{env}.json", "default.json"),
        ("memory://a/b/../c.json", "memory://a/"),
    ],
)
def test_two_sinks_may_not_share_files(project, first, second):
    (project.root / "link").symlink_to("set")
    project.env["HOME"], second = str(project.root), second.replace("ROOT", str(project.root))
    project.pipeline(
        f"@asset()\n@sink({first!r})\ndef a(): pass\n@asset()\n@sink({second!r})\ndef b(): pass"
    )
    assert "would share files" in project.error("get")


def test_a_consumer_finds_the_sink_written_and_a_link_stays(project):
    project.write("real/n.json", "old")
    (project.root / "n.json").symlink_to("real/n.json")
    project.pipeline("""
        @asset()
        @sink("n.json")
        def n(): return 5
        @asset(partitions={"k": partitions(["a", "b"])})
        @sink("v.json")
        def v(k): return k
        @asset(inputs={"_n": n}, partitions={"k": partitions_from(v)})
        def out(k, v, _n):
            called(k); return open("real/n.json").read().strip() + open(f"v_k_{k}.json").read().strip()
    """)
    assert project.get("out") == project.get("out") == {"k=a": '5"a"', "k=b": '5"b"'}
    assert project.calls() == ["a", "b"] and (project.root / "n.json").is_symlink()


def test_a_tick_writes_only_a_changed_result(project):
    project.write("n", "1")
    project.pipeline("""
        @asset(freshness=Schedule("0 * * * *"))
        @sink("n.json")
        def n(): return int(open("n").read())
    """)
    assert project.python("""
        import barca, os
        with barca.Kernel() as kernel:
            kernel.tick("n"), os.remove("n.json"), kernel.tick("n")
            print(os.path.exists("n.json"))
            open("n", "w").write("22")
            kernel.tick("n")
            print(open("n.json").read())
    """).split() == ["False", "22"]

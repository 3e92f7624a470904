"""What a step takes from outside is an input, and a project that nobody touches settles."""

import os
import sqlite3
from contextlib import closing

import pytest
from harness import eventually

PRELUDE = (
    "import functools, glob, json, os, pathlib, shutil, sqlite3, barca\nfrom pathlib import Path\n"
)


def node(expression, setup="", name="out"):
    return f"{setup}\n@asset\ndef {name}():\n    called('{name}')\n    return {expression}\n"


READERS = {
    "open": ("", "open('data/n').read()"),
    "pathlib": ("", "Path('data/n').read_text()"),
    "os-open": ("", "os.read(os.open('data/n', os.O_RDONLY), 9).decode()"),
    "read-write-mode": ("", "open('data/n', 'r+').read()"),
    "dotted": ("", "open('data/../data/./n').read()"),
    "by-file": ("HERE = Path(__file__).parent", "(HERE / 'data/n').read_text()"),
    "copied": ("", "open(shutil.copy('data/n', 'copy')).read()"),
    "thread": (
        "from concurrent.futures import ThreadPoolExecutor",
        "ThreadPoolExecutor().submit(Path('data/n').read_text).result()",
    ),
    "at-import": ("TEXT = open('data/n').read()", "TEXT"),
    "at-import-in-helper": ("def load(): return open('data/n').read()\nTEXT = load()", "TEXT"),
    "in-class-body": ("class C:\n    text = open('data/n').read()", "C.text"),
    "as-default": ("def f(text=open('data/n').read()): return text", "f()"),
    "cached": ("@functools.cache\ndef f(): return open('data/n').read()", "f()"),
    "cached-later": ("def g(): return open('data/n').read()\nf = functools.lru_cache(g)", "f()"),
    "cached-at-import": ("@functools.cache\ndef f(): return open('data/n').read()\nX = f()", "f()"),
    "by-global": (
        "_t = None\ndef f():\n    global _t\n    _t = _t or open('data/n').read()\n    return _t",
        "f()",
    ),
    "by-dict": (
        "C = {}\ndef f():\n    if not C: C['t'] = open('data/n').read()\n    return C['t']",
        "f()",
    ),
    "by-decorator": (
        "def keep(g):\n    box = {}\n    def w(*a):\n        if a not in box: box[a] = g(*a)\n"
        "        return box[a]\n    return w\n@keep\ndef f(): return open('data/n').read()",
        "f()",
    ),
    "by-property": (
        "class S:\n    @functools.cached_property\n    def t(self): return open('data/n').read()\nONE = S()",
        "ONE.t",
    ),
    "by-attribute": (
        "class S:\n    t = None\n    def get(self):\n        self.t = self.t or open('data/n').read()\n"
        "        return self.t\nONE = S()",
        "ONE.get()",
    ),
    "by-library-object": (
        "import jinja2\nPAGES = jinja2.Environment(loader=jinja2.FileSystemLoader('data'))",
        "PAGES.get_template('n').render()",
    ),
    "by-class-attribute": (
        "class C:\n    t = None\n    @classmethod\n    def get(cls):\n"
        "        cls.t = cls.t or open('data/n').read()\n        return cls.t",
        "C.get()",
    ),
    "by-static-method": (
        "from functools import cache as c\nclass C:\n    @staticmethod\n    @c\n    def get(): return open('data/n').read()",
        "C.get()",
    ),
    "by-closure": (
        "def loader():\n    box = {}\n    def load():\n        if not box: box['t'] = open('data/n').read()\n"
        "        return box['t']\n    return load\nf = loader()",
        "f()",
    ),
    "beside-a-store": (
        "C = {}\ndef put(t): C['t'] = t\ndef f():\n    if not C: put(open('data/n').read())\n    return C['t']",
        "f()",
    ),
    "cached-in-a-thread": (
        "from concurrent.futures import ThreadPoolExecutor\n@functools.cache\n"
        "def f(): return ThreadPoolExecutor().submit(Path('data/n').read_text).result()",
        "f()",
    ),
    "by-a-kept-library-object": (
        "import jinja2\n@functools.cache\ndef pages(): return jinja2.Environment(loader=jinja2.FileSystemLoader('data'))",
        "pages().get_template('n').render()",
    ),
    "tracked": ("", "barca.track('data/n') or unseen('data/n')"),
    "tracked-folder": ("", "barca.track('data') or unseen('data/n')"),
    "tracked-pattern": ("", "barca.track('d*/n') or unseen('data/n')"),
}


@pytest.mark.parametrize(("setup", "expression"), READERS.values(), ids=READERS)
def test_a_file_is_an_input_of_every_step_that_uses_it(project, kernel, setup, expression):
    project.write("data/n", "1")
    project.pipeline(
        PRELUDE + node(expression, setup, "a") + node(expression, name="b") + node("0", name="c")
    )
    assert kernel.get(["a", "b", "c"]) == {"a": "1", "b": "1", "c": 0}
    project.calls(), project.write("data/n", "1")
    assert (kernel.get(["a", "b"]), project.calls()) == ({"a": "1", "b": "1"}, [])
    project.write("data/n", "2")
    assert kernel.status("b")["nodes"][0]["cache"]["detail"] == "file data/n changed"
    assert (kernel.get(["b", "a", "c"]), project.calls()) == (
        {"a": "2", "b": "2", "c": 0},
        ["a", "b"],
    )


QUESTIONS = {
    "listdir": ("len(os.listdir('in'))", 1, 2),
    "iterdir": ("len(list(Path('in').iterdir()))", 1, 2),
    "walk": ("sum(len(f) for _, _, f in os.walk('in'))", 1, 2),
    "glob": ("len(glob.glob('in/*.csv'))", 1, 2),
    "path-glob": ("len(list(Path('in').glob('*.csv')))", 1, 2),
    "rglob": ("len(list(Path('.').rglob('*.csv')))", 1, 2),
    "literal-glob": ("len(glob.glob('in/b.csv'))", 0, 1),
    "exists": ("os.path.exists('in/b.csv')", False, True),
    "is-file": ("Path('in/b.csv').is_file()", False, True),
    "access": ("os.access('in/b.csv', os.R_OK)", False, True),
    "failed-open": ("len(__import__('configparser').ConfigParser().read('in/b.csv'))", 0, 1),
}


@pytest.mark.parametrize(("expression", "before", "after"), QUESTIONS.values(), ids=QUESTIONS)
def test_a_new_file_is_seen(project, kernel, expression, before, after):
    project.write("in/a.csv", ""), project.pipeline(PRELUDE + node(expression))
    assert (kernel.get("out"), kernel.get("out"), project.calls()) == (before, before, ["out"])
    project.write("in/b.csv", "")
    assert kernel.get("out") == after


@pytest.mark.parametrize(
    "expression",
    [
        "os.path.getsize('in/n')",
        "Path('in/n').stat().st_size",
        "[e.stat().st_size for e in os.scandir('in')][0]",
    ],
)
def test_a_size_is_an_input_and_a_touch_does_not_change_it(project, kernel, expression):
    project.write("in/n", "1"), project.pipeline(PRELUDE + node(expression))
    kernel.get("out"), os.utime(project.root / "in/n", (5, 5))
    assert (kernel.get("out"), project.calls()) == (1, ["out"])
    project.write("in/n", "22")
    assert kernel.get("out") == 2


def test_a_time_is_an_input(project, kernel):
    path = project.write("n", "")
    project.pipeline(PRELUDE + node("os.path.getmtime('n')"))
    for moment in 5, 7:
        os.utime(path, (moment, moment))
        assert kernel.get("out") == moment


def test_a_glob_ignores_what_it_does_not_match(project, kernel):
    project.pipeline(PRELUDE + node("[glob.glob('*.csv'), list(Path('.').glob('*.csv'))]"))
    kernel.get("out"), project.write("notes.txt", "")
    assert (kernel.get("out"), project.calls()) == ([[], []], ["out"])


def test_an_old_result_comes_back_with_its_file(project, kernel):
    project.pipeline(node("open('n').read()"))
    for text in "1212":
        project.write("n", text)
        assert kernel.get("out") == text
    assert project.calls() == ["out", "out"]


def test_a_plain_helper_charges_each_key_with_its_own_file(project, kernel):
    project.write("a", "1"), project.write("b", "2")
    project.pipeline("""
        SETTINGS = {"mode": "r"}
        import operator
        def load(name):
            operator.add(1, 2)
            with open(name, SETTINGS["mode"]) as file:
                return file.read()
        @asset(partitions={"k": partitions(["a", "b"])})
        def rows(k):
            called(k)
            return load(k)
    """)
    kernel.get("rows"), project.calls(), project.write("a", "9")
    assert (kernel.get("rows"), project.calls()) == ({"k=a": "9", "k=b": "2"}, ["a"])


SETTLED = {
    "log": "print(1, file=open('run.log', 'a'))",
    "report": "Path('report').write_text('1') and Path('report').read_text()",
    "listing-of-own": "[os.listdir('.'), Path('made').write_text('1')]",
    "download": "Path('copy').exists() or Path('copy').write_text('1')",
    "counter": "Path('n').write_text(Path('n').read_text() + '1')",
    "temporary": "(lambda f: [f.write(b'1'), f.flush(), open(f.name).read()])(tempfile.NamedTemporaryFile())",
    "temporary-folder": "(lambda d: [os.listdir(d), shutil.rmtree(d)])(tempfile.mkdtemp())",
    "atomic-write": "[Path('t').write_text('1'), os.replace('t', 'final'), Path('final').read_text()]",
    "folder": "os.path.isdir('made') or os.makedirs('made/deep')",
    "moved": "[shutil.move(f, 'done') for f in glob.glob('n')]",
    "untracked": "unseen('.witness')",
    "libraries": "[__import__('zoneinfo').ZoneInfo('UTC').key, __import__('traceback').format_stack()][0]",
}


@pytest.mark.parametrize("expression", SETTLED.values(), ids=SETTLED)
def test_a_step_does_not_make_itself_stale(project, kernel, expression):
    project.write("n", "1"), project.pipeline(PRELUDE + node(expression, "import tempfile"))
    kernel.get("out"), kernel.get("out")
    assert project.calls() == ["out"]


def test_a_file_changed_during_the_step_is_good_for_that_run_only(project):
    project.write("n", "1")
    project.pipeline(
        node("[open('n').read(), called('read'), wait_for('go'), open('n').read()][::3]")
    )
    command = project.start("get", "out")
    eventually(lambda: "read" in project.all_calls())
    project.write("n", "2"), project.write("go", ""), command.communicate()
    project.write("n", "1")
    assert project.get("out") == ["1", "1"]


LEFT_BEHIND = """
    @asset
    def writer():
        called("writer")
        with open("shared", "w") as file:
            file.write("A")
    @asset(inputs={"_w": writer})
    def reader(_w):
        return open("shared").read()
"""


def test_a_file_that_another_step_reads_is_put_back(project, kernel):
    project.pipeline(LEFT_BEHIND), kernel.get("reader"), (project.root / "shared").unlink()
    assert (kernel.get("reader"), kernel.get("reader"), project.calls()) == (
        "A",
        "A",
        ["writer"],
    )


@pytest.mark.parametrize("target", ["reader", "writer"])
def test_a_writer_reuses_only_its_latest_result(project, kernel, target):
    project.pipeline(LEFT_BEHIND), kernel.get(target)
    project.edit('"A"', '"B"'), kernel.get(target), project.edit('"B"', '"A"'), kernel.get(target)
    assert kernel.get("reader") == "A"


def test_a_missing_file_points_at_the_kept_result(project):
    project.write("n", "1"), project.pipeline(node("open('n').read()")), project.get("out")
    (project.root / "n").unlink()
    message = project.error("get", "out", code=1)
    assert "is kept" in message
    assert "untracked" in message
    project.write("n", "1"), project.calls()
    assert (project.get("out"), project.calls()) == ("1", [])


VARIABLES = {
    "item-at-import": ("MODE = os.environ['SHOP_MODE']", "MODE"),
    "item": ("", "os.environ['SHOP_MODE']"),
    "getenv": ("", "os.getenv('SHOP_MODE')"),
    "expandvars": ("", "os.path.expandvars('$SHOP_MODE')"),
    "at-import": ("MODE = os.environ.get('SHOP_MODE')", "MODE"),
    "settings": (
        "from pydantic_settings import BaseSettings\nclass S(BaseSettings):\n    shop_mode: str",
        "S().shop_mode",
    ),
}


@pytest.mark.parametrize(("setup", "expression"), VARIABLES.values(), ids=VARIABLES)
def test_a_variable_is_an_input_and_its_value_is_never_stored(project, setup, expression):
    project.pipeline(PRELUDE + node(f"len({expression})", setup))
    project.env["SHOP_MODE"] = "secret-plum"
    assert project.get("out") == 11
    project.env["UNRELATED"] = "1"
    assert (project.get("out"), project.calls()) == (11, ["out"])
    project.env["SHOP_MODE"] = "x"
    assert "shop_mode changed" in project.status()["out"]["detail"].lower()
    assert project.get("out") == 1
    stored = [file.read_bytes() for file in (project.root / ".barca").rglob("*") if file.is_file()]
    assert not any(b"secret-plum" in data for data in stored)


@pytest.mark.parametrize(
    "expression",
    ["dict(os.environ)", "os.environ.copy()", "{**os.environ}", "list(os.environ.items())"],
)
def test_copying_the_environment_records_nothing(project, kernel, monkeypatch, expression):
    monkeypatch.setenv("SHOP_MODE", "1")
    project.pipeline(PRELUDE + node(f"bool({expression})")), kernel.get("out")
    monkeypatch.setenv("SHOP_MODE", "2")
    assert (kernel.get("out"), project.calls()) == (True, ["out"])


@pytest.mark.parametrize("call", ["load_dotenv()", "found = load_dotenv()"])
def test_a_dotenv_file_is_an_input(project, call):
    project.pipeline(
        PRELUDE + node("os.getenv('SHOP_MODE')", f"from dotenv import load_dotenv\n{call}")
    )
    assert project.get("out") is None
    for mode in "12":
        project.write(".env", f"SHOP_MODE={mode}")
        assert (project.get("out"), project.get("out")) == (mode, mode)
    assert len(project.calls()) == 3


def test_a_variable_goes_further_only_if_the_bytes_change(project, kernel, monkeypatch):
    project.pipeline(
        PRELUDE
        + node("bool(os.getenv('TOKEN'))")
        + "@asset(inputs={'x': out})\ndef below(x): called('below')"
    )
    for token in "ab":
        monkeypatch.setenv("TOKEN", token)
        kernel.get("below")
    assert project.calls() == ["below", "out", "out"]


def test_a_declared_variable_is_in_the_run_hash(project, kernel, monkeypatch):
    project.pipeline("@asset(env=['REGION'])\ndef out(): called('out')")
    kernel.get("out"), monkeypatch.setenv("REGION", "")
    assert kernel.plan("out")["steps"][0]["detail"] == "variable REGION changed"
    kernel.get("out"), monkeypatch.delenv("REGION"), kernel.get("out")
    assert project.calls() == ["out", "out"]


@pytest.mark.parametrize("use", ["gadget.N", "__import__('gad' + 'get').N"])
def test_a_package_s_version_is_an_input(project, tmp_path, use):
    site = tmp_path / "site-packages"

    def install(version):
        info = site / "gadget-1.dist-info"
        info.mkdir(parents=True, exist_ok=True)
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: gadget\nVersion: {version}\n")
        (info / "RECORD").write_text("gadget.py,,\n")
        (site / "gadget.py").write_text(f"N = {version}")

    project.env.update(PYTHONPATH=str(site), XDG_CACHE_HOME=str(tmp_path / "cache"))
    project.pipeline(node(use, "import gadget") + node("0", name="other")), install(1)
    project.barca("get"), project.calls(), install(22)
    assert project.status()["out"]["detail"] == "package gadget changed"
    assert (project.get("out,other"), project.calls()) == ({"out": 22, "other": 0}, ["out"])


def test_max_age_expires_a_result(project, kernel):
    project.pipeline("@asset(max_age='1h')\ndef out(): return unseen('n')")
    for now, text, expected in (0, "a", "a"), (3599, "b", "a"), (3601, "b", "b"):
        kernel.clock = lambda now=now: now
        project.write("n", text)
        assert kernel.get("out") == expected


DATABASE = """
    import sqlite3
    {setup}
    def query(text):
        with {connection} as db:
            return db.execute(text).fetchall()
    @asset
    def loaded():
        called("loaded")
        query("create table if not exists t as select 1 as n")
    @asset(inputs={{"_l": loaded}})
    def total(_l):
        called("total")
        return query("select sum(n) from t")[0][0]
    @task(inputs={{"n": total}})
    def audit(n):
        query("create table if not exists audit (n)"), query("insert into audit values (1)")
    @task
    def elsewhere():
        query("insert into t values (100)")
"""


@pytest.mark.parametrize(
    ("setup", "connection"),
    [("", "sqlite3.connect('shop.db')"), ("DB = sqlite3.connect('shop.db')", "DB")],
)
def test_a_database_counts_only_changes_that_the_graph_does_not_order(project, setup, connection):
    project.pipeline(DATABASE.format(setup=setup, connection=connection))
    project.run("audit"), project.run("audit")
    assert (project.get("total"), project.calls()) == (1, ["loaded", "total"])
    with closing(sqlite3.connect(project.root / "shop.db")) as db, db:
        db.execute("insert into t values (10)")
    assert project.get("total") == 11
    project.run("elsewhere")
    assert project.get("total") == 111
    project.calls(), project.get("total")
    assert project.calls() == []
    (project.root / "shop.db").unlink()
    assert project.get("total") == 1


def test_a_branch_s_reads_and_failures_count_for_its_caller(project):
    project.write("a", "1")
    project.pipeline("""
        def read(name):
            assert name == "a" or unseen("fixed")
            return open("a").read()
        @asset
        def out():
            called("out")
            return [r if isinstance(r, str) else "failed" for r in parallel_map(read, "ab")]
    """)
    assert project.get("out") == ["1", "failed"]
    project.write("fixed", "1")
    assert (project.get("out"), project.get("out"), project.calls()) == (
        ["1", "1"],
        ["1", "1"],
        ["out"] * 2,
    )
    project.write("a", "2")
    assert project.get("out") == ["2", "2"]


def test_show_names_the_reads(project):
    project.write("n", "1"), project.pipeline(PRELUDE + node("[open('n').read(), os.getenv('X')]"))
    project.get("out")
    reads = project.json("show", "out")["reads"]
    assert reads[:2] == [{"kind": "file", "name": "n"}, {"kind": "variable", "name": "X"}]


def test_a_step_leaves_nothing_for_the_next(project):
    project.env["BARCA_POOL_SIZE"] = "1"
    project.pipeline("""
        import os, sys
        @asset
        def data(): return {"rows": [[1]]}
        @asset(inputs={"x": data})
        def messy(x):
            x["rows"][0].append(2)
            os.environ["LEAK"] = "1"; del os.environ["PATH"]; os.chdir("/"); sys.path.append("/leak")
        @asset(inputs={"x": data, "_m": messy})
        def out(x, _m):
            return [x, os.getenv("LEAK"), "PATH" in os.environ, os.path.isfile("barca.toml"), "/leak" in sys.path]
    """)
    assert project.get("out") == [{"rows": [[1]]}, None, True, True, False]


def test_a_folder_or_a_default_file_that_the_step_made_is_an_input(project, kernel):
    project.pipeline("""
        from pathlib import Path
        @asset
        def out():
            called("out")
            inbox, settings = Path("inbox"), Path("settings")
            inbox.mkdir(exist_ok=True)
            if not settings.exists():
                settings.write_text("default")
            return [len(list(inbox.glob("*.csv"))), settings.read_text()]
    """)
    assert (kernel.get("out"), kernel.get("out"), project.calls()) == (
        [0, "default"],
        [0, "default"],
        ["out"],
    )
    project.write("settings", "mine")
    assert kernel.status("out")["nodes"][0]["cache"]["detail"] == "file settings changed"
    project.write("settings", "default"), project.write("inbox/a.csv", "")
    assert kernel.get("out") == [1, "default"]


@pytest.mark.parametrize(
    "expression", ["(Path('latest').resolve() / 'n').read_text()", "open('1/../latest/n').read()"]
)
def test_where_a_link_points_is_an_input(project, kernel, expression):
    project.pipeline(PRELUDE + node(expression))
    for version in "12":
        project.write(f"{version}/n", version)
        (project.root / "latest").unlink(missing_ok=True)
        (project.root / "latest").symlink_to(version)
        assert kernel.get("out") == version


def test_a_forked_pool_s_reads_are_its_step_s(project):
    pool = "multiprocessing.get_context('fork').Pool(1).apply(Path('n').read_text)"
    project.pipeline(PRELUDE + node(pool, "import multiprocessing"))
    for text in "122":
        project.write("n", text)
        assert project.get("out") == text
    assert project.calls() == ["out", "out"]


def test_a_reader_follows_an_input_that_rewrites_their_database(project):
    project.pipeline("""
        import os, sqlite3
        @asset(cutoff=True)
        def load():
            with sqlite3.connect("shop.db") as db:
                db.executescript(f"drop table if exists t; create table t as select {os.environ['N']}")
        @asset(inputs={"_l": load})
        def out(_l):
            db = sqlite3.connect(":memory:")
            db.execute("attach ? as shop", ["shop.db"])
            return db.execute("select * from shop.t").fetchone()[0]
    """)
    for n in 1, 2, 1:
        project.env["N"] = str(n)
        assert project.get("out") == n


def test_a_folder_that_is_left_for_another_step_is_kept_current(project, kernel):
    project.pipeline("""
        import os, shutil, tempfile
        @asset
        def made():
            staged = tempfile.mkdtemp(dir=".")
            shutil.copy("n", staged), shutil.rmtree("out", ignore_errors=True), os.rename(staged, "out")
        @asset(inputs={"_m": made})
        def out(_m): return open("out/n").read()
    """)
    for text in "121":
        project.write("n", text)
        assert kernel.get("out") == text


def test_a_listing_leaves_out_what_the_steps_below_write(project, kernel):
    project.write("data/a.csv", "")
    project.pipeline(
        PRELUDE
        + node("os.listdir('data')", "import uuid", "names")
        + "@asset(inputs={'n': names})\ndef out(n): Path(f'data/{uuid.uuid4()}').write_text('')"
    )
    kernel.get("out"), kernel.get("out")
    assert project.calls() == ["names"]
    project.write("data/b.csv", "")
    assert "b.csv" in kernel.get("names")


def test_every_step_gets_the_variables_that_a_memoised_helper_set(project):
    project.env["BARCA_POOL_SIZE"] = "1"
    setup = "import dotenv\n@functools.cache\ndef setup(): dotenv.load_dotenv('.env')"
    expression = "setup() or os.getenv('URL')"
    project.pipeline(PRELUDE + node(expression, setup, "a") + node(expression, name="b"))
    project.write(".env", "URL=${SHOP_HOST}/x")
    for host in "12":
        project.env["SHOP_HOST"] = host
        assert project.get("a,b") == dict.fromkeys("ab", f"{host}/x")


def test_steps_on_one_worker_each_start_from_the_imports_state(project):
    project.env["BARCA_POOL_SIZE"] = "1"
    project.pipeline("""
        import asyncio, decimal, random
        random.seed(1)
        LIMIT = asyncio.Semaphore(1)
        async def wait():
            async with LIMIT: await asyncio.sleep(0)
        @asset(partitions={"k": partitions([1, 2])})
        async def out(k):
            await asyncio.gather(wait(), wait())
            decimal.getcontext().prec -= 1
            return [random.random(), decimal.getcontext().prec]
    """)
    first, second = project.get("out").values()
    assert first == second

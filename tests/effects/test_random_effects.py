"""Random projects that write files and tables, under random edits, undos, failures and kills.

After each `get`, every value, file and table is what a run from nothing would leave, a dry run has
foreseen whether anything runs, and a second `get` runs nothing.
`RANDOM_PROJECTS=500 pytest tests/effects/test_random_effects.py` runs more.
"""

import os
import random
import shutil
import sqlite3
from contextlib import ExitStack, closing

import pytest

from barca import BarcaError, Kernel

SEEDS = range(int(os.environ.get("RANDOM_PROJECTS", 2)))
LIBRARY = """
import functools, os, shutil, signal, sqlite3, subprocess, sys
from pathlib import Path
from witness import unseen

def halfway(n):
    if unseen(".trap") == f"fail {n}": raise RuntimeError("trapped")
    if unseen(".trap") == f"kill {n}": os.kill(os.getpid(), signal.SIGKILL)

def write(n, path, number):
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "w") as file:
        file.write("0"), file.flush(), halfway(n), file.seek(0), file.write(str(number))

def sql(text):
    database = sqlite3.connect("warehouse.db", timeout=30)
    try:
        if text.startswith("select"): return database.execute(text).fetchone()[0]
        database.executescript(text)
    finally:
        database.close()

def read(path): return int(Path(path).read_text())
def cat(path): return int(subprocess.check_output(["cat", path]))
@functools.cache
def memoised(path): return int(Path(path).read_text())
"""
# How a node hands on its number `v`: the rest of its body, and what reads the number back.
FILE = "{read}('out/{n}')"
TABLE = "lib.sql('select sum(v) from t{n}')"
MEDIA = {
    "value": ("lib.halfway({n}); return v", "x{n}"),
    "named": ("lib.write({n}, 'out/{n}', v); return {{'at': [lib.Path('out/{n}')]}}", FILE),
    "none": ("lib.write({n}, 'out/{n}', v)", FILE),
    "unnamed": ("lib.write({n}, 'out/{n}', v); return 0", FILE),
    "uncopied": ("lib.write({n}, 'out/{n}', v)", FILE),
    "consumed": ("lib.write({n}, 'out/{n}', v)", FILE),
    "program": (
        "lib.write({n}, 'out/{n}', 0); lib.subprocess.run(['sh', '-c', f'echo {{v}} > out/{n}'])",
        FILE,
    ),
    "folder": (
        "lib.shutil.rmtree('parts{n}', True); "
        "[lib.write({n}, f'parts{n}/{{i}}', v * (i == 0) + i) for i in range(1 + v % 3)]; "
        "return 'parts{n}'",
        "sum({read}(f'parts{n}/{{i}}') - int(i) for i in lib.os.listdir('parts{n}'))",
    ),
    "table": (
        "lib.sql('drop table if exists t{n}; create table t{n} (k, v)'); lib.halfway({n}); "
        "lib.sql(f'insert into t{n} values (0, {{v}})')",
        TABLE,
    ),
    "rows": (
        "lib.sql(f'create table if not exists t{n} (k, v); delete from t{n} where k = {{k}}'); "
        "lib.halfway({n}); lib.sql(f'insert into t{n} values ({{k}}, {{v * (k == 0)}})')",
        TABLE,
    ),
    "files": ("lib.write({n}, f'keys{n}/{{k}}', v + k)", "{read}('keys{n}/2') - 2"),
}
KEYED = "rows", "files"


class World:
    """A project, and a model of what a run from nothing would leave."""

    def __init__(self, project, rng, owns_workers):
        self.project, self.rng, self.owns_workers = project, rng, owns_workers
        self.env, self.nodes = "default", []
        for n in range(rng.randint(3, 7)):
            inputs = rng.sample(range(n), min(n, rng.randint(0, 2)))
            hidden = [i for i in inputs if self.nodes[i]["medium"] not in ("value", "consumed")]
            self.nodes.append({
                "medium": rng.choice(list(MEDIA)), "code": 1, "setting": 1, "inputs": inputs,
                "no edge": [i for i in hidden if rng.random() < 0.2],
                "read": rng.choice(["lib.read", "lib.read", "lib.cat", "lib.memoised"]),
                "uses env": rng.random() < 0.3, "logs": rng.random() < 0.3,
            })  # fmt: skip
        project.write("lib.py", LIBRARY)
        self.write()

    def reference(self, n):
        return f"collect(n{n})" if self.nodes[n]["medium"] in KEYED else f"n{n}"

    def source(self, n):
        node = self.nodes[n]
        edges = [i for i in node["inputs"] if i not in node["no edge"]]
        options = ["inputs={" + ", ".join(f"'x{i}': {self.reference(i)}" for i in edges) + "}"]
        is_keyed = node["medium"] in KEYED
        options += ["partitions={'k': partitions([0, 1, 2])}"] * is_keyed
        options += ["outputs=False"] * (node["medium"] == "uncopied")
        terms = [str(node["code"]), f"7 * lib.read('settings/{n}')"]
        terms += ["len(lib.os.environ['PLACE'])"] * node["uses env"]
        for i in node["inputs"]:
            number = MEDIA[self.nodes[i]["medium"]][1].format(n=i, **node)
            terms.append(f"3 * ({number})")
        log = "open('log.txt', 'a').write('ran\\n'); " * node["logs"]
        return (
            f"@asset({', '.join(options)})\n"
            f"def n{n}({', '.join([*(f'x{i}' for i in edges), *'k' * is_keyed])}):\n"
            f"    called({n}); {log}v = {' + '.join(terms)}\n"
            f"    {MEDIA[node['medium']][0].format(n=n)}\n"
        )

    def cleaner(self, n):
        """It deletes its upstream's file, after all that read it."""
        above = [n, *(m for m, node in enumerate(self.nodes) if n in node["inputs"])]
        inputs = ", ".join(f"'x{m}': {self.reference(m)}" for m in above)
        return (
            f"@asset(inputs={{{inputs}}})\ndef clean{n}(**inputs):\n"
            f"    called('clean'); lib.os.remove('out/{n}')\n"
        )

    def write(self):
        cleaners = [self.cleaner(n) for n in self.having("consumed")]
        sources = map(self.source, range(len(self.nodes)))
        self.project.pipeline("".join(["import lib\n", *sources, *cleaners]))
        for n, node in enumerate(self.nodes):
            self.project.write(f"settings/{n}", str(node["setting"]))

    def having(self, *media):
        return [n for n, node in enumerate(self.nodes) if node["medium"] in media]

    def expected(self):
        numbers = []
        for node in self.nodes:
            own = node["code"] + 7 * node["setting"] + len(self.env) * node["uses env"]
            numbers.append(own + sum(3 * numbers[i] for i in node["inputs"]))
        files, tables = {}, {}
        for n, (node, v) in enumerate(zip(self.nodes, numbers, strict=True)):
            if node["medium"] == "folder":
                files |= {f"parts{n}/{i}": v * (i == 0) + i for i in range(1 + v % 3)}
            elif node["medium"] == "files":
                files |= {f"keys{n}/{k}": v + k for k in range(3)}
            elif node["medium"] in ("table", "rows"):
                tables[f"t{n}"] = [(0, v), (1, 0), (2, 0)][: 1 if node["medium"] == "table" else 3]
            elif node["medium"] not in ("value", "consumed"):
                files[f"out/{n}"] = v
        return [numbers[n] for n in self.having("value")], files, tables

    def found(self, kernel):
        root = self.project.root
        paths = [path for top in ("out", "parts*", "keys*") for path in root.glob(f"{top}/*")]
        files = {str(path.relative_to(root)): int(path.read_text()) for path in paths}
        tables = {
            f"t{n}": self.sql(f"select * from t{n} order by k")
            for n in self.having("table", "rows")
        }
        return [kernel.get(f"n{n}") for n in self.having("value")], files, tables

    def sql(self, text):
        with closing(sqlite3.connect(self.project.root / "warehouse.db")) as database, database:
            return database.execute(text).fetchall()

    def edit(self):
        n = self.rng.randrange(len(self.nodes))
        field = self.rng.choice(["code", "setting"])
        self.nodes[n][field] = 3 - self.nodes[n][field]  # So every second edit is an undo.
        self.write()
        return n

    def disturb(self, kernel):
        rng, root = self.rng, self.project.root
        change = rng.choice(["edit"] * 4 + ["trap"] * 3 + ["env", "file", "table", "refresh"])
        print(change)
        if change == "edit":
            n = self.edit()
            if (
                rng.random() < 0.3
            ):  # Only a part is brought up to date, and then the edit is undone.
                before = [dict(node) for node in self.nodes]
                attempt(kernel, f"n{self.edit()}")
                self.nodes = before
                self.write()
        elif change == "trap":
            before, is_edit = [dict(node) for node in self.nodes], rng.random() < 0.5
            n = self.edit() if is_edit else rng.randrange(len(self.nodes))
            how = rng.choice(["fail", "kill"][: 1 + self.owns_workers])
            self.project.write(".trap", f"{how} {n}")
            attempt(kernel, (), **({} if is_edit else {"refresh": f"n{n}"}))
            self.project.write(".trap", "")
            self.nodes = before
            self.write()
        elif change == "env":
            self.env = "prod" if self.env == "default" else "default"
        elif change == "file":
            for n in self.having("named", "none", "uncopied", "program")[:1]:
                path = root / f"out/{n}"
                path.write_text("-1") if rng.random() < 0.5 else path.unlink()
            for n in self.having("folder", "files")[:1]:
                shutil.rmtree(next(root.glob(f"[pk]*s{n}")))
        elif change == "table":
            for n in self.having("table", "rows")[:1]:
                self.sql(f"drop table t{n}") if rng.random() < 0.7 else (
                    root / "warehouse.db"
                ).unlink()
        else:
            attempt(kernel, (), refresh=f"n{rng.randrange(len(self.nodes))}", cascade=False)


def attempt(kernel, target, **options):
    try:
        kernel.get(target, **options)
    except BarcaError as error:
        assert error.code == 1, error


@pytest.mark.parametrize("seed", SEEDS)
def test_files_and_tables_equal_a_run_from_nothing(project, monkeypatch, seed):
    executor = "inline" if seed % 3 else "process"
    world = World(project, random.Random(seed), owns_workers=executor == "process")
    with ExitStack() as stack:
        kernels = {
            env: stack.enter_context(Kernel(project.root, executor=executor, env=env))
            for env in ("default", "prod")
        }
        for _ in range(10):
            monkeypatch.setenv("PLACE", world.env)
            kernel = kernels[world.env]
            project.calls()
            summary = kernel.plan()["summary"]
            kernel.get()
            print("ran", ran := project.calls())
            if not any(node["no edge"] for node in world.nodes):
                assert bool(ran) == bool(summary["will_run"] or summary["unknown"])
            assert world.found(kernel) == world.expected()
            kernel.get()
            assert project.calls() == []
            assert world.found(kernel) == world.expected()
            world.disturb(kernel)

"""A file is a read whoever opens it. One project has an asset for each way, and each change
has to run just the assets that it concerns."""

import os
import sqlite3
import zipfile
from contextlib import closing

import pytest

SETUP = """
import ctypes, glob, importlib.util, os, sqlite3, subprocess, sys, tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
import barca

def run(*words, **options): return subprocess.run(words, capture_output=True, text=True, **options).stdout
def sh(line): return run(line, shell=True)
def read(path): return open(path).read()
def pooled(method):
    with ProcessPoolExecutor(1, get_context(method)) as pool:
        return pool.submit(read, "data/n").result()
def natively(path):
    libc, buffer = ctypes.CDLL(None), ctypes.create_string_buffer(9)
    libc.read(libc.open(path.encode(), 0), buffer, 8)
    return buffer.value.decode()
def unseen_by(function, *arguments):
    with barca.untracked():
        return function(*arguments)
def staged(link):
    with tempfile.TemporaryDirectory() as scratch:
        link(os.path.abspath("data/n"), scratch + "/n")
        return read(scratch + "/n")
def folder(): return os.open("data", os.O_RDONLY)
def zipped():
    sys.path.append("code.zip")
    return importlib.import_module("from_zip").N
"""
# By the change that makes each stale. These are seen on any system.
PORTABLE = {
    "content": {
        "named": "run('cat', 'data/n')",
        "named_from_a_folder": "run('cat', 'n', cwd='data')",
        "named_to_a_shell": "sh('cat < data/n | cat')",
        "system": "os.system('cp data/n .copy') or read('.copy')",
        "python_child": "run(sys.executable, 'show.py')",
        "python_child_with_its_own_environment": "run(sys.executable, 'show.py', env={})",
        "forked": "pooled('fork')",
        "spawned": "pooled('spawn')",
        "served": "pooled('forkserver')",
        "from_a_descriptor": "os.read(os.open('n', os.O_RDONLY, dir_fd=folder()), 9).decode()",
        "entry": "next(e for e in os.scandir('data') if e.name == 'n').stat().st_size",
        "size_from_a_descriptor": "os.stat('n', dir_fd=folder()).st_size",
        "staged_by_a_link": "staged(os.symlink)",
        "staged_by_a_hard_link": "staged(os.link)",
        "hidden_at_home": "(Path.home() / '.config/n').read_text()",
        "bytes_variable": "os.environb[b'NUMBER'].decode()",
        "shell_variable": "sh('echo $NUMBER')",
        "script_variable": "run('sh', 'number.sh')",
        "connection": "sqlite3.Connection('n.db').execute('select n from t').fetchall()",
        "zip_import": "zipped()",
        "own_program": "run('./tool')",
        "program_on_the_path": "run('tool-on-path')",
    },
    "new file": {
        "fwalk": "sorted(next(os.fwalk('data'))[2])",
        "listed_descriptor": "sorted(os.listdir(folder()))",
        "spec": "importlib.util.find_spec('optional') is None",
        "imported_in_vain": "run(sys.executable, 'attempt.py')",
        "shell_glob": "sh('echo data/n*')",
        "named_in_vain": "run('cat', 'data/new')",
    },
    "now a folder": {
        "is_file": "os.path.isfile('shifting')",
        "entry_is_a_folder": "[e.is_dir() for e in os.scandir('kinds')]",
        "walked": "[folders for _, folders, _ in os.walk('kinds')]",
    },
    "nothing": {
        "untracked_program": "unseen_by(run, 'cat', 'data/n')",
        "untracked_natively": "unseen_by(natively, 'data/n')",
    },
}
# Only the system call shows these.
WATCHED = {
    "content": {
        "script": "run('sh', 'show.sh')",
        "isolated_python": "run(sys.executable, '-I', 'show.py')",
        "native": "natively('data/n')",
        "native_at_import": "AT_IMPORT",
        "staged_by_a_program": "sh('d=$(mktemp -d); ln -s $PWD/data $d; cat $d/data/n; rm -r $d')",
        "in_the_background": "sh('(sh show.sh &) | cat')",
    },
    "new file": {
        "program_lists": "sh('cd data && ls')",
        "program_probes": "run('sh', 'probe.sh')",
        "program_searches": "sorted(sh('cd data && find . -name \"ne*\"').split())",
        "native_in_vain": "natively('data/new')",
    },
}
# These list the folder on their way, so a new file there concerns them too.
ALSO_LIST = {"entry"}


def write_data(project, number):
    project.write("data/n", number)
    project.write("../home/.config/n", number)
    project.env["NUMBER"] = number
    for tool in "tool", "bin/tool-on-path":
        project.write(tool, f"#!/bin/sh\necho {number}\n").chmod(0o755)
    with zipfile.ZipFile(project.root / "code.zip", "w") as archive:
        archive.writestr("from_zip.py", f"N = {number}")
    with closing(sqlite3.connect(project.root / "n.db")) as database:
        database.executescript(f"drop table if exists t; create table t as select {number} n")


def add_files(project):
    project.write("data/new", "new")
    project.write("optional.py", "")


def make_folders(project):
    for name in "shifting", "kinds/x":
        (project.root / name).unlink()
        (project.root / name).mkdir()


@pytest.mark.parametrize("watched", [True, False], ids=["watched", "portable"])
def test_each_change_runs_just_the_assets_that_read_it(project, watched):
    cases = {
        change: {**readers, **(WATCHED.get(change, {}) if watched else {})}
        for change, readers in PORTABLE.items()
    }
    readers = {name: code for some in cases.values() for name, code in some.items()}
    assets = [
        f"@asset\ndef {n}():\n    called('{n}')\n    return {c}\n" for n, c in readers.items()
    ]
    every = f"@asset(inputs={{n: globals()[n] for n in {list(readers)}}})\ndef every(**all): return all\n"
    project.pipeline(SETUP + "AT_IMPORT = natively('data/n')\n" + "".join(assets) + every)
    project.write("show.sh", "cat data/n")
    project.write("number.sh", "echo ${NUMBER}")
    project.write("show.py", "print(open('data/n').read())")
    project.write("probe.sh", "test -e data/new && echo there")
    project.write("attempt.py", "import optional; print('found')")
    project.env["HOME"] = str(project.root.parent / "home")
    project.write("shifting", ""), project.write("kinds/x", "")
    project.env["PATH"] += os.pathsep + str(project.root / "bin")
    project.env["BARCA_SYSTEM_CALLS"] = "on" if watched else "off"
    write_data(project, "1")
    values = project.get("every")
    project.calls()

    for change, make in {
        "content": lambda project: write_data(project, "22"),
        "new file": add_files,
        "now a folder": make_folders,
    }.items():
        make(project)
        before, values = values, project.get("every")
        assert {name for name in values if values[name] != before[name]} == set(cases[change])
        needless = set(project.calls()) - set(cases[change]) - ALSO_LIST
        # Unwatched, a program is taken to read all that a pattern names.
        assert needless <= (set() if watched else {"shell_glob"})

    os.utime(project.root / "data/n")
    project.write("unrelated.txt", "")
    assert project.json("get")["steps_executed"] == 0

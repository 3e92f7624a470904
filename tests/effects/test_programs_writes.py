"""What other programs, pools and native libraries write is part of a result too."""

import os
import signal

from harness import eventually

WRITERS = {
    "renamed": "shell(f'echo {V} > draft.tmp && mv draft.tmp renamed.txt')",
    "edited": "shell(f'echo 0 > edited.txt; sed -i s/0/{V}/ edited.txt')",
    "piped": "os.system(f'echo {V} | tee piped.txt')",
    "redirected": "subprocess.run(['echo', str(V)], stdout=open('redirected.txt', 'w'))",
    "spawned": "in_child('spawn', 'spawned.txt')",
    "forked": "in_child('fork', 'forked.txt')",
    "native": "import duckdb; duckdb.sql(f\"copy (select {V}) to 'native.txt' (header false)\")",
}


def test_an_output_follows_an_undo_whoever_wrote_it(project):
    assets = [
        f"@asset\ndef {name}():\n    called('{name}'); {code}\n    return '{name}.txt'\n"
        for name, code in WRITERS.items()
    ]
    project.pipeline(
        "import multiprocessing, os, subprocess\n"
        "V = 2\n"
        "def shell(line): subprocess.run(line, shell=True, check=True)\n"
        "def put(name, v): open(name, 'w').write(f'{v}\\n')\n"
        "def in_child(method, name):\n"
        "    child = multiprocessing.get_context(method).Process(target=put, args=(name, V))\n"
        "    child.start(), child.join()\n" + "".join(assets)
    )
    project.json("get"), project.edit("V = 2", "V = 8"), project.json("get")
    assert {project.read(f"{name}.txt") for name in WRITERS} == {"8\n"}
    project.edit("V = 8", "V = 2"), project.calls(), project.json("get")
    assert {project.read(f"{name}.txt") for name in WRITERS} == {"2\n"}
    assert project.calls() == []


def test_what_a_killed_program_left_half_written_is_never_read(project):
    os.mkfifo(project.root / ".never")
    project.pipeline("""
        import subprocess
        @asset
        def export():
            pause = "touch .half; cat .never;" if unseen(".trap") else ""
            subprocess.run(f"echo a > rows.txt; {pause} echo b >> rows.txt", shell=True)
            return "rows.txt"
        @asset(inputs={"path": export})
        def count(path): return len(open(path).readlines())
    """)
    project.get("export"), project.write(".trap", "on")
    run = project.start("get", "export", "--refresh", "export")
    eventually((project.root / ".half").exists)
    run.send_signal(signal.SIGKILL), run.wait()
    assert project.get("count") == 2


def test_programs_that_want_one_duckdb_file_end_up_taking_turns(project):
    project.write("load.py", """
        import duckdb, sys, time
        with duckdb.connect("wh.duckdb") as database:
            database.execute(f"create or replace table t{sys.argv[1]} as select 1")
            time.sleep(0.5)
    """)  # fmt: skip
    project.pipeline("""
        import subprocess, sys
        @asset(partitions={"k": partitions([1, 2])})
        def load(k): subprocess.run([sys.executable, "load.py", str(k)], check=True)
    """)
    project.env["BARCA_POOL_SIZE"] = "2"
    assert project.json("get")["status"] == "success"
    assert project.json("get")["steps_executed"] == 0

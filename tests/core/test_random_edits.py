"""Random projects under random edits: every incremental result is that of a run from nothing."""

import os
import random

import pytest

from barca import Kernel

SEEDS = range(int(os.environ.get("RANDOM_PROJECTS", 4)))
# The ways in which a node can depend on a number: (code in lib.py, the node's expression).
CHANNELS = {
    "literal": ("", "{value}"),
    "constant": ("C{n} = {value}", "lib.C{n}"),
    "helper": ("def inner{n}(): return {value}\ndef f{n}(): return inner{n}()", "lib.f{n}()"),
    "method": ("class K{n}:\n    def get(self): return {value}", "lib.K{n}().get()"),
    "registry": ("R{n} = []\ndef add{n}(v): R{n}.append(v)\n_{n} = add{n}({value})", "lib.R{n}[0]"),
    "file": ("", "int(open('data/{n}').read())"),
    "at-import": ("I{n} = int(open('data/{n}').read())", "lib.I{n}"),
    "memoised": ("@functools.cache\ndef m{n}(): return int(open('data/{n}').read())", "lib.m{n}()"),
    "listing": ("", "len(os.listdir('folders/{n}'))"),
    "variable": ("", "int(os.environ['RANDOM_{n}'])"),
}


class World:
    """A project, and a model of what each of its nodes depends on."""

    def __init__(self, project, rng, monkeypatch):
        self.project, self.rng, self.monkeypatch = project, rng, monkeypatch
        self.channels = [rng.choice(list(CHANNELS)) for _ in range(8)]
        self.values = [rng.randint(1, 3) for _ in self.channels]
        self.keys, self.comment, self.nodes = ["a", "b"], 0, []
        for n in range(rng.randint(3, 7)):
            self.nodes.append(
                {
                    "kind": rng.choice(["asset"] * 4 + ["cutoff", "keyed", "keyed", "sensor"]),
                    "uses": rng.sample(range(len(self.channels)), rng.randint(0, 2)),
                    "inputs": rng.sample(range(n), min(n, rng.randint(0, 2))),
                    "file": n * 2 // 5,
                }
            )
            if self.nodes[-1]["kind"] == "sensor":
                self.nodes[-1]["inputs"] = []
        self.write()

    def source(self, n):
        node = self.nodes[n]
        keyed = node["kind"] == "keyed"
        inputs, terms = {}, [str(n)] + ["ord(k)"] * keyed
        for i in node["inputs"]:
            whole = self.nodes[i]["kind"] == "keyed" and not keyed
            inputs[f"x{i}"] = f"collect(n{i})" if whole else f"n{i}"
            terms.append(f"3 * sum(x{i})" if whole else f"3 * x{i}")
        terms += [
            CHANNELS[self.channels[c]][1].format(n=c, value=self.values[c]) for c in node["uses"]
        ]
        options = ["inputs={" + ", ".join(f"'{k}': {v}" for k, v in inputs.items()) + "}"] * bool(
            inputs
        )
        options += [f"partitions={{'k': partitions({self.keys})}}"] * keyed
        options += ["cutoff=True"] * (node["kind"] == "cutoff")
        is_sensor = node["kind"] == "sensor"
        return (
            f"@{'sensor' if is_sensor else 'asset'}({', '.join(options)})\n"
            f"def n{n}({', '.join([*inputs, *'k' * keyed])}):\n"
            + f"    called({n})\n" * (not is_sensor)
            + f"    return {' + '.join(terms)}  # {self.comment}\n"
        )

    def write(self):
        library = ["import functools"]
        for n, (channel, value) in enumerate(zip(self.channels, self.values, strict=True)):
            library.append(CHANNELS[channel][0].format(n=n, value=value))
            self.project.write(f"data/{n}", str(value))
            self.monkeypatch.setenv(f"RANDOM_{n}", str(value))
            for entry in range(3):
                path = self.project.write(f"folders/{n}/{entry}", "")
                if entry >= value:
                    path.unlink()
        self.project.write("lib.py", "\n".join(library))
        for file in {node["file"] for node in self.nodes}:
            earlier = [
                f"from flow{m['file']} import n{i}\n"
                for i, m in enumerate(self.nodes)
                if m["file"] < file
            ]
            own = [self.source(n) for n, node in enumerate(self.nodes) if node["file"] == file]
            self.project.pipeline("".join(["import lib, os\n", *earlier, *own]), f"flow{file}.py")

    def below(self, start):
        found = set(start)
        for n, node in enumerate(self.nodes):
            if found & set(node["inputs"]):
                found.add(n)
        return found

    def edit(self):
        """Change one thing. Returns the nodes that may run because of it, and `get`'s options."""
        rng, options = self.rng, {}
        change = rng.choice(["value"] * 5 + ["keys", "comment", "refresh"])
        if change == "value":
            channel = rng.randrange(len(self.channels))
            self.values[channel] = self.values[channel] % 3 + 1
            touched = [n for n, node in enumerate(self.nodes) if channel in node["uses"]]
        elif change == "keys":
            self.keys = rng.sample("abcd", rng.randint(1, 3))
            touched = [n for n, node in enumerate(self.nodes) if node["kind"] == "keyed"]
        elif change == "refresh":
            touched = [rng.randrange(len(self.nodes))]
            options = {"refresh": f"n{touched[0]}", "cascade": rng.random() < 0.5}
        else:
            self.comment, touched = self.comment + 1, []
        self.write()
        return self.below(touched), options


@pytest.mark.parametrize("seed", SEEDS)
def test_incremental_results_equal_a_run_from_nothing(project, monkeypatch, seed):
    world = World(project, random.Random(seed), monkeypatch)
    names = [f"n{n}" for n in range(len(world.nodes))]
    # Every fourth project runs on worker processes, which stay warm between its edits.
    with Kernel(project.root, executor="inline" if seed % 4 else "process") as kernel:
        reach, options = set(range(len(names))), {}
        for _ in range(10):
            incremental = kernel.get(names, **options)
            assert set(map(int, project.calls())) <= reach
            assert (kernel.get(names), project.calls()) == (incremental, [])
            with Kernel(project.root, store="memory") as from_nothing:
                assert from_nothing.get(names) == incremental
            project.calls()
            reach, options = world.edit()

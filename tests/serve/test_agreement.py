"""After any history, `status`, `GET /state` and the UI say the same, and `get` then does as they said.

`RANDOM_HISTORIES=200` tries more.
"""

import json
import os
import random
from pprint import pformat

import pytest

from barca import Kernel
from barca.errors import BarcaError
from barca.runs import Request

INPUTS = {"raw": [], "part": ["raw"], "total": ["part"], "model": ["raw"], "score": ["model", "total"]}  # fmt: skip
PIPELINE = """
    def step(name, key=""):
        called(name)
        assert not unseen(f"down {{name}}{{key}}"), "it is down"
    @asset
    def raw(): step("raw"); return int(open("data.txt").read()) + {raw}
    @asset(inputs={{"raw": raw}}, partitions={{"k": partitions([1, 2])}})
    def part(raw, k): step("part", k); return raw * k + {part}
    @asset(inputs={{"parts": collect(part)}})
    def total(parts): step("total"); return sum(parts) + {total}
    @asset(inputs={{"raw": raw}}, freshness=Manual)
    def model(raw): step("model"); return raw + {model}
    @asset(inputs={{"model": model, "total": total}})
    def score(model, total): step("score"); return [model, total, {score}]
"""
FACTS = (
    "state",
    "why",
    "cache",
    "last_materialization",
    "last_failure",
    "blocked_by",
    "partitions",
)


def facts(nodes):
    plain = json.loads(json.dumps(nodes))
    return {node["name"]: {fact: node.get(fact) for fact in FACTS} for node in plain}


def named(result):
    return result["partition"], result["run_id"], result["content_hash"]


def cone(name):
    """What a `get` may run: nothing above the Manual node."""
    return {name}.union(*(cone(above) for above in INPUTS[name] if name != "model"))


class History:
    def __init__(self, project, serve, seed):
        self.project, self.serve, self.chance = project, serve, random.Random(seed)
        self.code = dict.fromkeys(INPUTS, 0)
        project.write("data.txt", "1"), project.pipeline(PIPELINE.format(**self.code))
        self.server = serve()

    def edit(self):
        """Each node has two versions, so every other edit is an undo."""
        self.code[self.chance.choice(list(INPUTS))] ^= 1
        self.project.pipeline(PIPELINE.format(**self.code))

    def change_data(self):
        self.project.write("data.txt", "2" if self.project.read("data.txt") == "1" else "1")

    def refresh(self):
        name = self.chance.choice(list(INPUTS))
        one_key = {"partition": "k=2"} if name == "part" and self.chance.random() < 0.5 else {}
        self.get(name, refresh=[name], cascade=self.chance.random() < 0.5, **one_key)

    def fail(self):
        step = self.chance.choice(["raw", "part1", "part2", "total", "model", "score"])
        down, name = self.project.write(f"down {step}", "yes"), step.rstrip("12")
        self.project.calls()
        self.get(name, **self.chance.choice([{}, {"refresh": [name]}]))
        down.unlink()
        if (calls := self.project.calls()).count(name) == (2 if name == "part" else 1):
            node = self.agreed()[name]
            assert node["state"] == "failed" and "it is down" in node["last_failure"]["error"], (
                calls
            )

    def restart(self):
        self.server.stop()
        self.server = self.serve()

    def get(self, name, **options):
        """On the server or in another kernel. Returns whether it succeeded."""
        if self.chance.random() < 0.8:
            reply = self.server.http.post("/runs", json={"targets": [name], **options})
            return reply.is_success and self.server.finished(reply.json())["status"] == "success"
        with Kernel(self.project.root) as kernel:
            try:
                return not kernel.execute(Request("get", [name], **options)).error
            except BarcaError:
                return False

    def agreed(self):
        with Kernel(self.project.root) as kernel:
            status = facts(kernel.status()["nodes"])
        get = self.server.get
        assert facts(get("/state")) == status
        assert facts(get("/ui/api/nodes")["nodes"]) == status
        assert facts(get("/ui/api/graph")["nodes"]) == status
        assert facts([get("/ui/api/node", id=name) for name in INPUTS]) == status
        self.keys_agree()
        return status

    def keys_agree(self):
        """The results that are marked as current are those of the keys, and the newest is shown."""
        node, cells = (
            self.server.get(f"/ui/api/{page}", id="part") for page in ("node", "partitions")
        )
        served = [named(cell["result"]) for cell in cells["cells"] if cell["result"]]
        current = [named(result) for result in node["materializations"] if result["current"]]
        assert sorted(current) == sorted(served)
        assert not current or named(node["last_materialization"]) == current[0]

    def value_shown(self, name):
        result = self.server.get("/ui/api/node", id=name)["last_materialization"]
        which = {field: result[field] for field in ("run_hash", "content_hash", "run_id")}
        return self.server.get("/ui/api/preview", id=name, **which)["text"]

    def get_as_foretold(self):
        name, before = self.chance.choice(list(INPUTS)), self.agreed()
        fresh = {n for n in INPUTS if before[n]["cache"]["state"] == "cached"}
        has_model = before["model"]["last_materialization"] is not None
        shown = self.value_shown(name) if name in fresh - {"part"} else None
        self.project.calls()
        succeeded, ran = self.get(name), set(self.project.calls())
        if "model" in cone(name) and not has_model:
            assert not succeeded and before["score"]["state"] == "blocked"
            return
        assert succeeded and not ran & fresh
        steady = fresh | {"model"} if has_model else fresh
        due = {n for n in cone(name) - steady if steady.issuperset(INPUTS[n])}
        assert due <= ran and not (has_model and "model" in ran)
        after = self.agreed()
        assert {after[n]["cache"]["state"] for n in cone(name) - {"model"}} <= {"cached"}
        if name != "part":
            with Kernel(self.project.root) as kernel:
                value = pformat(kernel.get(name))
            assert self.value_shown(name) == value and shown in (None, value)
            assert self.project.calls() == []


def test_a_key_that_stands_beside_a_failed_one_is_current(project, serve):
    history = History(project, serve, 0)
    project.write("down part2", "yes")
    assert not history.get("part")
    assert history.agreed()["part"]["partitions"]["cached"] == 1


def test_an_undone_key_among_many_that_stand_is_shown_as_get_would_serve_it(project, serve):
    project.pipeline("""
        @sensor
        def stock(): return {**dict.fromkeys(range(200), "same"), 200: unseen("last")}
        @asset(partitions={"shop": partitions_from(stock)})
        def counted(shop, stock): return stock
    """)
    runs = []
    server = serve()
    for text, target in ("first", "counted"), ("second", "counted"), ("first", "stock"):
        project.write("last", text)
        runs.append(server.http.post("/runs", json={"targets": [target]}).json())
        server.finished(runs[-1])
    node = server.get("/ui/api/node", id="counted")
    assert (node["state"], node["last_materialization"]["run_id"]) == ("cached", runs[0]["run_id"])


@pytest.mark.parametrize("seed", range(int(os.environ.get("RANDOM_HISTORIES", 1))))
def test_every_interface_tells_what_get_will_do(project, serve, seed):
    history = History(project, serve, seed)
    changes = [history.edit] * 3 + [history.change_data, history.restart]
    for _ in range(6):
        for act in history.chance.choices([*changes, *[history.refresh, history.fail] * 2], k=2):
            print(act.__name__, history.code)
            act()
        history.get_as_foretold()
    assert facts(project.json("status")["nodes"]) == history.agreed()

"""The pipelines that compare.py times. Each has a node `out`, and states that node's value."""

import random
import re
from dataclasses import dataclass, field

IMPORTS = "from barca import asset, collect, parallel_map, partitions, partitions_from, task\n"
Node = tuple[str, list[str], str]  # (name, inputs, the expression that it returns).


@dataclass
class Shape:
    files: dict[str, str]
    answer: int
    nodes: list[Node] = field(
        default_factory=list
    )  # Only for a plain graph, which any tool can run.
    prelude: str = ""
    command: str = "get"


def function(node: Node, decorator: str, annotation: str = "") -> str:
    name, inputs, expression = node
    parameters = ", ".join(f"{given}: {annotation}" if annotation else given for given in inputs)
    returns = f" -> {annotation}" if annotation else ""
    return f"{decorator}def {name}({parameters}){returns}:\n    return {expression}\n"


def barca_function(node: Node, annotation: str = "") -> str:
    """The Rust Barca is far slower to read a file whose parameters are named like its functions."""
    name, inputs, expression = node
    wiring = ", ".join(f"'of_{given}': {given}" for given in inputs)
    renamed = re.sub(r"\b\w+", lambda word: "of_" * (word[0] in inputs) + word[0], expression)
    node = name, [f"of_{given}" for given in inputs], renamed
    return function(node, f"@asset(inputs={{{wiring}}})\n", annotation)


def graph(nodes: list[Node], answer: int, prelude: str = "") -> Shape:
    source = IMPORTS + prelude + "".join(map(barca_function, nodes))
    return Shape({"pipeline.py": source}, answer, nodes, prelude)


def sequence(first: str, middle: str, last: str, length: int) -> list[Node]:
    """A chain, in whose expressions `{x}` is the node before."""
    nodes = [(f"n{i}", [f"n{i - 1}"], middle.format(x=f"n{i - 1}")) for i in range(1, length - 1)]
    return [("n0", [], first), *nodes, ("out", [f"n{length - 2}"], last.format(x=f"n{length - 2}"))]


def joined(leaves: list[Node]) -> list[Node]:
    names = [name for name, _, _ in leaves]
    return [*leaves, ("out", names, f"sum([{', '.join(names)}])")]


def random_graph(size: int) -> tuple[list[Node], int]:
    rng, nodes, values = random.Random(size), [], {}
    for i in range(size):
        inputs = [f"n{j}" for j in rng.sample(range(i), min(i, rng.randint(0, 3)))]
        nodes.append((f"n{i}", inputs, f"({' + '.join([*inputs, str(i)])}) % 997"))
        values[f"n{i}"] = (sum(values[name] for name in inputs) + i) % 997
    ends = sorted(values.keys() - {name for _, inputs, _ in nodes for name in inputs})
    return [*nodes, ("out", ends, f"sum([{', '.join(ends)}])")], sum(map(values.get, ends))


def many_files(count: int) -> Shape:
    files = {"helpers.py": "STEP = 1\ndef bump(n):\n    return n + STEP\n", "flows/__init__.py": ""}
    for i in range(count):
        nodes = [
            (f"f{i}_{j}", [f"f{i}_{j - 1}"] * (j > 0), f"bump(f{i}_{j - 1})" if j else "0")
            for j in range(4)
        ]
        files[f"flows/f{i}.py"] = (
            IMPORTS + "from helpers import bump\n" + "".join(map(barca_function, nodes))
        )
    imports = "".join(f"from flows.f{i} import f{i}_3\n" for i in range(count))
    out = joined([(f"f{i}_3", [], "") for i in range(count)])[-1]
    return Shape({**files, "pipeline.py": IMPORTS + imports + barca_function(out)}, 3 * count)


def keyed(
    dimensions: str, parameters: str, expression: str, answer: int, prelude: str = "", **files: str
) -> Shape:
    source = (
        f"{IMPORTS}{prelude}"
        f"@asset(partitions={{{dimensions}}})\ndef part({parameters}):\n    return {expression}\n"
        "@asset(inputs={'parts': collect(part)})\ndef out(parts):\n    return sum(parts)\n"
    )
    return Shape({"pipeline.py": source, **files}, answer)


def tables(
    prelude: str, annotation: str, first: str, middle: str, rows: int, steps: int = 5
) -> Shape:
    nodes = sequence(first, middle, "len({x})", steps)
    functions = [barca_function(node, annotation) for node in nodes]
    functions[-1] = functions[-1].replace(f" -> {annotation}", "")
    return Shape({"pipeline.py": IMPORTS + prelude + "".join(functions)}, rows, nodes, prelude)


def shapes(scale: float) -> dict[str, Shape]:
    def n(size: int) -> int:
        return max(3, int(size * scale))

    def numbers(size: int) -> str:
        return f"partitions([str(i) for i in range({size})])"

    naps = [
        (f"n{i}", [], f"time.sleep({0.2 if i % 20 == 7 else 0.002}) or 1") for i in range(n(80))
    ]
    texts = f"pl.select(id=pl.int_range({n(1_000_000)}))"
    texts += ".with_columns(s=pl.format('customer {} of the shop', 'id'))"
    rows = f"[{{'id': i, 'name': f'n{{i}}', 'x': i / 2}} for i in range({n(200_000)})]"
    fan_out = "@task()\ndef twice(i):\n    return 2 * i\n@task()\ndef out():\n"
    fan_out += f"    return sum(parallel_map(twice, list(range({n(2000)}))))\n"
    return {
        "one": graph([("out", [], "1")], 1),
        "chain": graph(sequence("0", "{x} + 1", "{x}", n(200)), n(200) - 2),
        "fan": graph(joined([(f"n{i}", [], "1") for i in range(n(400))]), n(400)),
        "random": graph(*random_graph(n(600))),
        "uneven": graph(joined(naps), n(80), "import time\n"),
        "mid-values": graph(
            sequence("list(range(5000))", "[v + 1 for v in {x}]", "len({x})", n(100)), 5000
        ),
        "records": graph(
            sequence(rows, "[{{**r, 'x': r['x'] + 1}} for r in {x}]", "len({x})", 4), n(200_000)
        ),
        "pandas": tables(
            "import numpy as np, pandas as pd\n",
            "pd.DataFrame",
            f"pd.DataFrame({{c: np.random.default_rng(0).random({n(3_000_000)}) for c in 'abc'}})",
            "{x}.assign(a={x}.a + {x}.b)",
            n(3_000_000),
        ),
        "polars-text": tables(
            "import polars as pl\n",
            "pl.DataFrame",
            texts,
            "{x}.with_columns(t=pl.col('s') + '!')",
            n(1_000_000),
        ),
        "small-frames": tables(
            "import pandas as pd\n",
            "pd.DataFrame",
            "pd.DataFrame({'n': range(50), 'name': 'text'})",
            "{x}.assign(n={x}.n + 1)",
            50,
            steps=n(100),
        ),
        "arrays": graph(
            sequence("np.arange(100_000.0)", "{x} + 1", "len({x})", n(200)),
            100_000,
            "import numpy as np\n",
        ),
        "many-files": many_files(n(150)),
        "keys": keyed(f"'k': {numbers(n(5000))}", "k", "1", n(5000)),
        "dimensions": keyed(
            f"'a': {numbers(n(30))}, 'b': {numbers(10)}, 'c': {numbers(10)}",
            "a, b, c",
            "1",
            n(30) * 100,
        ),
        "many-reads": keyed(
            f"'k': {numbers(20)}",
            "k",
            f"sum(int(open(f'data/{{k}}-{{i}}').read()) for i in range({n(100)}))",
            20 * n(100),
            **{f"data/{k}-{i}": "1" for k in range(20) for i in range(n(100))},
        ),
        "key-files": keyed(
            f"'k': {numbers(n(1000))}",
            "k",
            "Path(f'made/{k}').write_text('x')",
            n(1000),
            "from pathlib import Path\n",
            **{"made/.keep": ""},
        ),
        "branches": Shape(
            {"pipeline.py": IMPORTS + fan_out}, n(2000) * (n(2000) - 1), command="run"
        ),
    }

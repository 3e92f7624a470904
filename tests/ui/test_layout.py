import random
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from barca_serve.ui.layout import MAX_NODES, arrange


def laid_out(count, edges):
    """The places, checked: each node has one, and no two overlap."""
    places, _ = arrange(count, tuple(sorted(set(edges), key=lambda edge: edge[::-1])))
    assert sorted(places) == list(range(count))
    for (x, y), (next_x, next_y) in pairwise(sorted(places.values())):
        assert x != next_x or next_y - y > 0.98
    return places


@given(st.lists(st.tuples(st.integers(0, 29), st.integers(0, 29)), max_size=60))
def test_edges_run_left_to_right(pairs):
    edges = [(min(pair), max(pair)) for pair in pairs if pair[0] != pair[1]]
    places = laid_out(30, edges)
    assert all(places[source][0] < places[target][0] for source, target in edges)


def tangle(count):
    chance = random.Random(0)
    return [(chance.randrange(n), n) for n in range(1, count) for _ in range(3)]


@pytest.mark.parametrize(
    "edges",
    [
        lambda count: [],
        lambda count: list(pairwise(range(count))),
        lambda count: [(0, n) for n in range(1, count)],
        lambda count: [*pairwise(range(count)), *((0, n) for n in range(1, count))],
        lambda count: [(n, n + 1) for n in range(count - 1) if n % 10 < 9],
        tangle,
    ],
    ids=["apart", "deep", "wide", "comb", "many parts", "tangle"],
)
def test_the_largest_graphs_fit_the_shape_of_a_screen(edges):
    places = laid_out(MAX_NODES, edges(MAX_NODES))
    columns, rows = (max(place[axis] for place in places.values()) for axis in (0, 1))
    assert columns < 150 and rows < 250

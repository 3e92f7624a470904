import random
from itertools import combinations, pairwise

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


@given(st.lists(st.tuples(st.integers(0, 14), st.integers(0, 14)), max_size=30))
def test_a_long_edge_passes_between_the_nodes_of_each_column(pairs):
    edges = tuple({(min(pair), max(pair)) for pair in pairs if pair[0] != pair[1]})
    places, bends = arrange(15, edges)
    for source, target in edges:
        way = bends.get((source, target), [])
        assert [x for x, _ in way] == list(range(places[source][0] + 1, places[target][0]))
        for x, y in way:
            assert all(abs(y - row) > 0.5 for column, row in places.values() if column == x)


def test_a_tree_is_centred_and_has_no_crossings():
    parents = {child: (child - 1) // 2 for child in range(1, 15)}
    places = laid_out(15, [(parent, child) for child, parent in parents.items()])
    for parent in range(7):
        middle = (places[2 * parent + 1][1] + places[2 * parent + 2][1]) / 2
        assert places[parent][1] == pytest.approx(middle, abs=0.05)
    downwards = sorted(parents, key=places.get)
    assert downwards == sorted(downwards, key=lambda child: places[parents[child]])


def test_a_late_input_stands_beside_its_consumer_and_a_chain_is_level():
    places = laid_out(6, [(0, 1), (1, 2), (2, 3), (3, 5), (4, 5)])
    assert places[4][0] == places[3][0]
    assert [places[n][1] for n in range(3)] == pytest.approx([places[3][1]] * 3, abs=0.02)


def test_crossings_that_need_not_be_are_removed():
    edges = [(0, 3), (0, 5), (1, 4), (1, 5), (2, 3), (3, 7), (4, 6), (5, 6), (5, 7)]
    rows = {node: row for node, (_, row) in laid_out(8, edges).items()}
    for (a, b), (c, d) in [*combinations(edges[:5], 2), *combinations(edges[5:], 2)]:
        assert (rows[a] - rows[c]) * (rows[b] - rows[d]) >= 0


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

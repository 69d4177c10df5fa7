import math
from typing import NamedTuple

import pytest
from hypothesis import given
from hypothesis import strategies as st

from codes_core.search.front import knee, mean_trade_off, pareto_front, trade_off
from codes_core.search.hypervolume import hypervolume
from tests.support.reference import area_by_cells, undominated


class Point(NamedTuple):
    lae99: float
    latency: float


value = st.integers(1, 12).map(float) | st.floats(0.01, 50)
points = st.lists(st.builds(Point, value, value), min_size=1, max_size=14)


@given(points)
def test_the_front_is_what_nothing_dominates(trials):
    assert pareto_front(trials) == sorted(undominated(trials))


@given(points)
def test_hypervolume_is_the_dominated_area_after_each_trial(trials):
    result = hypervolume(trials)
    reference = tuple(1.1 * max(column) for column in zip(*trials, strict=True))
    expected = [area_by_cells(trials[: k + 1], reference) for k in range(len(trials))]
    assert result.reference == reference
    assert result.values == pytest.approx(expected)
    assert result.normalized == pytest.approx([area / expected[-1] for area in expected])
    *logs, log_reference = [tuple(map(math.log10, point)) for point in [*trials, reference]]
    assert result.log_values[-1] == pytest.approx(area_by_cells(logs, log_reference))


@pytest.mark.parametrize(("error_unit", "time_unit"), [(1, 1), (1e3, 1), (1, 1e-6), (0.01, 1e9)])
def test_the_knee_does_not_depend_on_units(error_unit, time_unit):
    raw = [(0.50, 100), (0.52, 30), (0.6, 4), (1.5, 2), (9, 1)]
    front = [Point(error * error_unit, time * time_unit) for error, time in raw]
    assert knee(front) is front[2]


def test_the_knee_pays_at_most_seven_per_cent_for_half_the_latency():
    assert [knee([Point(1, 2), Point(e, 1), Point(90, 0.5)]).lae99 for e in (1.06, 1.08)] == [
        1.06,
        1,
    ]


def test_without_a_bend_the_knee_is_the_most_accurate():
    for front in (
        [Point(1, 9)],
        [Point(1, 9), Point(2, 1)],
        [Point(1, 9), Point(8, 8), Point(9, 1)],
    ):
        assert knee(front) is front[0]


def test_trade_off_figures_by_hand():
    first, second = trade_off(Point(3, 6), Point(4, 2)), trade_off(Point(1, 3), Point(2, 2))
    assert dict(first) == {"error_percent": 25, "time_percent": 200, "ratio": 8}
    assert mean_trade_off([first, second]).ratio == (8 + 1) / 2
    assert trade_off(Point(1, 1), Point(1, 1)) is None

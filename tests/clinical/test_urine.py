import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from renalcast.clinical.urine import COVERED, IMPLAUSIBLE, NO_START, rate_spans

NONE = np.nan


def read(entries, rates=False):
    """Entries and spans are (start, end, value)."""
    starts, hours, values = np.array(entries, float).reshape(-1, 3).T
    spans = rate_spans(hours, values, starts, np.full(len(hours), rates), (0, 3000))
    series = spans.series
    left_out = {reason: indices.tolist() for reason, indices in spans.left_out.items()}
    return list(zip(series.starts_h, series.hours, series.values, strict=True)), left_out


def test_a_volume_counts_from_the_entry_before_unless_that_is_over_a_day_ago():
    spans, left_out = read([(NONE, 0, 500), (NONE, 2, 80), (NONE, 27, 900), (NONE, 51, 240)])
    assert spans == [(0, 2, 40), (27, 51, 10)]
    assert left_out == {NO_START: [0, 2]}


def test_a_first_rate_stands_for_one_hour():
    assert read([(NONE, 0, 30), (NONE, 4, 50)], rates=True) == ([(-1, 0, 30), (0, 4, 50)], {})


def test_a_total_never_adds_to_the_entries_within_it():
    hourly = [(NONE, hour, 20) for hour in range(25)]
    spans, left_out = read([(-0.5, 23.5, 480), *hourly])
    assert spans == [(hour, hour + 1, 20) for hour in range(24)]
    assert left_out[COVERED] == [0]


def test_a_total_is_kept_when_little_of_it_was_charted_in_detail():
    assert read([(0, 24, 480), (5, 6, 90)]) == ([(0, 24, 20)], {COVERED: [1]})


def test_two_drains_add_up_but_two_rates_do_not():
    assert read([(0, 1, 30), (0, 1, 10)])[0] == [(0, 1, 40)]
    assert read([(0, 1, 30), (0, 1, 10)], rates=True)[0] == [(0, 1, 20)]


def test_a_second_bag_minutes_later_joins_the_first():
    spans, _ = read([(NONE, 0, 0), (NONE, 1.95, 40), (NONE, 2, 200)])
    assert spans == [(0, 2, 120)]


def test_an_impossible_entry_leaves_its_time_uncharted():
    spans, left_out = read([(0, 1, 10), (NONE, 2, -5), (3, 3, 30)])
    assert spans == [(0, 1, 10), (2, 3, 30)]
    assert left_out == {IMPLAUSIBLE: [1]}


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 40), st.integers(1, 24)), max_size=12, unique=True))
def test_however_a_steady_flow_is_charted_it_is_counted_once(periods):
    spans, left_out = read([(start, start + length, 25 * length) for start, length in periods])
    assert all(start < end and rate == pytest.approx(25) for start, end, rate in spans)
    assert all(spans[n][1] <= spans[n + 1][0] for n in range(len(spans) - 1))
    assert len(spans) + len(left_out.get(COVERED, [])) == len(periods)
    assert bool(spans) == bool(periods)

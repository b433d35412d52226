from datetime import timedelta
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import ndtr

from renalcast.audit.monitoring.drift import LATEST_RESULTS, alarms
from tests.builders import AS_OF

STEP = timedelta(minutes=20)


def scores(surprises, patients=40, callers=("ehr",), history_h=100, step=STEP):
    """Results that lay this many standard deviations from their forecasts."""
    return [
        SimpleNamespace(
            rank=rank,
            is_next=True,
            history_h=history_h,
            result=position,
            result_record=position,
            time=AS_OF + position * step,
            patient=position % patients,
            caller=callers[position % len(callers)],
        )
        for position, rank in enumerate(ndtr(surprises).clip(0.025, 0.975))
    ]


def normal(count, seed=0):
    return np.random.default_rng(seed).normal(size=count)


def test_a_nearly_honest_model_raises_no_flag():
    assert not any(alarms(scores(0.1 + 1.1 * normal(1000, seed))) for seed in range(20))


@pytest.mark.parametrize(("shift", "word"), [(1.5, "higher"), (-1.5, "lower")])
def test_a_brief_shift_is_flagged_where_it_happened(shift, word):
    surprises = normal(900)
    surprises[300:340] += shift

    alarm = alarms(scores(surprises))[0]

    assert word in alarm.finding
    assert abs(alarm.first - AS_OF - 300 * STEP) < 10 * STEP


def test_bands_that_have_become_too_narrow_are_flagged():
    assert "outside the 90% band" in alarms(scores(2.5 * normal(200)))[-1].finding


def test_the_flag_outlasts_a_busy_day_and_comes_down_after_weeks():
    surprises = np.append(normal(40) + 2, normal(3 * LATEST_RESULTS))

    assert alarms(scores(surprises, step=timedelta(seconds=30)))
    assert not alarms(scores(surprises))


def test_results_dated_far_ahead_do_not_hide_a_later_shift():
    found = scores(np.append(normal(2 * LATEST_RESULTS), normal(40) + 2))
    for score in found[:-40]:
        score.time += timedelta(days=50_000)

    assert alarms(found)


def test_a_wave_of_admissions_is_not_drift_but_a_shift_during_one_is():
    early = 0.6 + normal(500)

    assert not alarms(scores(early, history_h=24))
    early[200:240] += 1.2
    assert alarms(scores(early, history_h=24))


def test_a_few_patients_are_not_drift():
    assert not alarms(scores(normal(60) + 2, patients=3))


def test_one_callers_shift_is_not_hidden_by_the_others():
    surprises = normal(200)
    surprises[::5] += 1.5

    assert [alarm.caller for alarm in alarms(scores(surprises, 41, "abcde"))] == ["a"]

from dataclasses import replace
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from renalcast.clinical.kdigo import stage_aki
from tests.builders import history_of, result, results, treatment, urine

NORMAL = results([1.0, 1.0])


def stage(*args, **fields):
    return stage_aki(history_of(*args, **fields)).stage


@pytest.mark.parametrize(
    ("values", "every", "expected"),
    [
        ([1.0], 1, None),
        ([0.9, 1.2], 48, 1),
        ([0.9, 1.2], 48.1, 0),
        ([0.8, 1.2], 100, 1),
        ([1.0, 1.95], 100, 1),
        ([1.0, 2.95], 168, 2),
        ([1.0, 3.0], 100, 3),
        ([4.5, 4.5], 24, 0),
        ([4.5, 4.9], 24, 3),
        ([2.0, 1.0], 48, 0),
        ([1.0, 1.15, 1.3], 12, 1),
        ([0.5, 1.0, 1.0], 100, 0),
    ],
)
def test_creatinine_criteria(values, every, expected):
    assert stage(results(values, every=every)) == expected


@pytest.mark.parametrize(("values", "expected"), [([100, 126.5], 1), ([320, 353.6], 3)])
def test_the_guidelines_figures_in_micromoles(values, expected):
    assert stage(results(values, unit="umol/L")) == expected


def test_baselines_come_with_their_method():
    patient = {"baseline_creatinine": {"value": 88.42, "unit": "umol/L"}}
    stated = stage_aki(history_of(results([2.1]), patient=patient))
    assert (stated.stage, stated.baseline.method) == (2, "as stated")
    old = stage_aki(history_of(results([0.9, 1.0, 1.4, 2.1], every=1000)))
    assert (old.stage, old.baseline.mg_dl) == (2, 1.0)


def test_dialysis_is_stage_3_and_its_trough_is_no_baseline():
    staging = stage_aki(history_of(results([3.0, 0.6, 0.7], every=24), [treatment("crrt", -47)]))
    assert (staging.stage, staging.baseline.mg_dl) == (3, 3.0)


def test_esrd_is_not_staged():
    assert stage(treatments=[treatment("ihd", -30, -26)], patient={"esrd": True}) is None


@pytest.mark.parametrize(
    ("charted", "expected"),
    [
        (urine(40), 0),
        (urine(39, -6), 1),
        (urine(39, -5), 0),
        (urine(39, -12), 2),
        (urine(24), 2),
        (urine(23, every=8), 3),
        (urine(0, -12), 3),
        (urine(0, -24, -20) + urine(0, -4), 0),
        (urine(0, -72, -48), 0),
    ],
)
def test_urine_criteria_at_80_kg(charted, expected):
    assert stage(NORMAL + charted) == expected


def test_oliguria_is_not_staged_without_a_weight():
    assert stage(NORMAL + urine(10), patient={}) == 0


def guideline_stage(tenths_by_hour, hourly_ml):
    """The guideline's table in exact arithmetic, for 80 kg and a result at hour 0."""
    now = tenths_by_hour[0]
    ratio = Fraction(now, min(tenths_by_hour.values()))
    rose = any(now - earlier >= 3 for hour, earlier in tenths_by_hour.items() if hour >= -48)
    injured = rose or ratio >= Fraction(3, 2)

    def under(ml_per_hour, hours):
        return len(hourly_ml) >= hours and sum(hourly_ml[:hours]) < ml_per_hour * hours

    if ratio >= 3 or (injured and now >= 40) or under(24, 24) or hourly_ml[:12] == [0] * 12:
        return 3
    return 2 if ratio >= 2 or under(40, 12) else int(injured or under(40, 6))


@settings(max_examples=200, derandomize=True, deadline=None)
@given(
    st.dictionaries(st.integers(-168, -1), st.integers(12, 45), min_size=1, max_size=5),
    st.integers(12, 45),
    st.integers(0, 26).flatmap(
        lambda n: st.lists(st.sampled_from([0, 20, 40, 60]), min_size=n, max_size=n)
    ),
)
def test_staging_matches_the_guidelines_table(earlier, now, hourly_ml):
    tenths = {**earlier, 0: now}
    measurements = [result(hour, value / 10) for hour, value in tenths.items()]
    measurements += [urine(ml, -n - 1, -n)[0] for n, ml in enumerate(hourly_ml)]
    history = replace(history_of(measurements), treatments_known_since_h=None)
    assert stage_aki(history).stage == guideline_stage(tenths, hourly_ml)

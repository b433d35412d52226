from dataclasses import replace
from pathlib import Path

import pytest

from renalcast.clinical.falls import unexplained_fall
from renalcast.cohorts.read import read_cohort
from tests.builders import KIDNEY, RISE, body, case_of, result, results, treatment, urine

MIMIC = Path(__file__).parents[3] / "shared/data/tidy/mimic-iv-demo"
ON_CRRT = [*RISE, 3.6, 2.7, 2.1, 1.8]


def fall(*args, **fields):
    return case_of(body(*args, **fields)).unexplained_fall


@pytest.mark.parametrize(
    "measurements",
    [
        pytest.param(results([4.0, 3.0, 2.2, 1.6, 1.2, 1.0]), id="brisk recovery"),
        pytest.param(results([6, 3.2, 1.8, 1.2]) + urine(300, -48), id="relieved obstruction"),
        pytest.param(results([0.9, 0.6, 0.7]) + urine(5, -48), id="noise at a low level"),
        pytest.param(results([3.0, 2.7, 2.5]) + urine(5, -48), id="dilution"),
        pytest.param(results([2.9, 3.6, 1.2, 5.0]) + urine(5, -48), id="one diluted sample"),
        pytest.param(results([4.0, 3.4, 1.0, 2.5, 2.1]), id="one diluted sample in recovery"),
        pytest.param(results([1.0, 1.0, 6.0, 1.0, 1.0]), id="another patient's tube"),
        pytest.param(results(ON_CRRT) + urine(0, -4), id="urine that was not charted"),
    ],
)
def test_no_dialysis_is_suspected_in(measurements):
    assert fall(measurements) is None


def test_a_fall_during_oliguria_is_followed_to_its_end():
    measurements = results([*ON_CRRT, 2.9]) + urine(5, -72)
    found = fall(measurements)
    assert (found.confirmed, found.end_h, found.end_mg_dl) == (True, -12, 1.8)
    assert fall(measurements, [treatment("crrt", -60, -12)]) is None


def test_a_fast_fall_is_confirmed_by_the_next_result():
    session = [*results(RISE, last=-18), result(-12, 2.4)]
    assert not fall(session).confirmed
    assert fall([*session, result(0, 3.2)]).confirmed


def test_a_sawtooth_confirms_itself():
    found = fall([result(day + h, v) for day in (-100, -52, -4) for h, v in ((-2, 7), (4, 3))])
    assert (found.confirmed, found.end_h) == (True, 0)


def test_a_last_sample_that_may_be_diluted_is_not_confirmed_by_oliguria():
    assert not fall(results([*RISE, 1.9]) + urine(5, -72)).confirmed


@pytest.fixture(scope="module")
def mimic():
    if not MIMIC.exists():
        pytest.skip(f"{MIMIC} is absent")
    return read_cohort(MIMIC, KIDNEY)


@pytest.mark.parametrize("weight_kg", [49.8, None])
def test_a_real_run_of_crrt_is_missed_when_it_is_removed(mimic, weight_kg):
    history = mimic.stay("28258130").history.as_of(380)
    history = replace(history, patient=replace(history.patient, weight_kg=weight_kg))
    assert unexplained_fall(history, -192) is None
    assert unexplained_fall(replace(history, treatments=history.treatments[:-1]), -192).confirmed


def test_real_stays_without_dialysis_seldom_raise_it(mimic):
    raised = [
        unexplained_fall(stay.history.as_of(hour), -192) is not None
        for stay in mimic
        if "creatinine" in stay.history.series
        and not (stay.untimed_dialysis or stay.history.treatments)
        for hour in stay.history.series["creatinine"].hours
    ]
    assert len(raised) > 2000
    assert sum(raised) < 0.005 * len(raised)

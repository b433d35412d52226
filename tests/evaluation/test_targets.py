import numpy as np
import pytest

from renalcast.clinical.history import Series, Treatment
from renalcast.evaluation.targets import Origin, origin_hours, targets_of
from tests.builders import KIDNEY
from tests.evaluation.wards import stay_of

RESULTS = {0: 1.0, 10: 2.0, 11: 2.1, 22: 2.5, 82: 3.0, 83: 3.3}


def test_origins_are_spaced_results_with_something_after_them():
    assert origin_hours(stay_of(RESULTS), KIDNEY) == [0, 10, 22]


def test_targets_are_the_results_3_to_72_hours_ahead():
    targets = targets_of([Origin(stay_of(RESULTS), 10)], KIDNEY)

    assert targets.select("horizon_h", "observed", "last_value").rows() == [
        (12, 2.5, 2.0),
        (72, 3.0, 2.0),
    ]
    assert targets["trend"].to_list() == pytest.approx([3.2, 9.2])
    assert not targets["is_next"].any(), "the result at hour 11 came first"


def test_nothing_is_scored_once_the_record_cannot_be_trusted():
    stay = stay_of(RESULTS)

    assert origin_hours(stay, KIDNEY, until_h=30) == [0, 10]
    assert targets_of([Origin(stay, 10, 30)], KIDNEY)["horizon_h"].to_list() == [12]


def test_illness_is_judged_at_the_forecast_and_treatment_up_to_the_result():
    stay = stay_of(RESULTS, (Treatment("ihd", 30, 34),))
    targets = targets_of([Origin(stay, 0), Origin(stay, 22)], KIDNEY)

    assert targets.select("ill", "treatment").unique(maintain_order=True).rows() == [
        (False, None),
        (True, "ihd"),
    ]
    assert "3" not in targets.filter(origin_h=0)["stage"]


def test_urine_is_scored_by_six_hour_rates_and_uncharted_time_is_not_zero():
    ends_h = np.array([*range(5, 17), *range(23, 29)], float)
    rates = np.array([40] * 6 + [10, 10, 10, 30, 30, 30] + [70] * 6, float)
    stay = stay_of(RESULTS, urine_output=Series(ends_h, rates, ends_h - 1))

    urine = targets_of([Origin(stay, 10)], KIDNEY).filter(signal="urine_output")

    assert urine.select("horizon_h", "observed", "last_value").rows() == [(3, 20, 40), (15, 70, 40)]

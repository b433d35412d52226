from dataclasses import replace

import pytest

from renalcast.clinical.history import Treatment
from renalcast.cohorts.requests import request_at, treatment_given
from renalcast.cohorts.stay import Stay
from renalcast.forecasts.intake import read_request
from tests.builders import KIDNEY, RISE, history_of, results, urine

# Hour 0 of the stay is 60 h before the builders' as_of.
WHOLE = history_of(results(RISE) + urine(30, -60, every=4))
STAY = Stay(
    "a",
    "a",
    replace(
        WHOLE,
        series={name: series.counted_from(-60) for name, series in WHOLE.series.items()},
        treatments=(Treatment("crrt", 20, 40, 30), Treatment("ihd", 50, 54)),
    ),
)


@pytest.mark.parametrize("hindsight_h", [0, 48])
@pytest.mark.parametrize("hour", [5.5, 20, 30.25, 52])
def test_the_request_reads_back_as_what_was_known_then(hour, hindsight_h):
    read = read_request(request_at(STAY, hour, KIDNEY, hindsight_h=hindsight_h), KIDNEY).history
    known = STAY.history.as_of(hour)
    assert (read.patient, read.treatments) == (known.patient, known.treatments)
    for name, series in known.series.items():
        assert read.series[name].hours == pytest.approx(series.hours)
        assert read.series[name].values == pytest.approx(series.values)


def test_the_factual_plan_continues_what_was_running():
    plan = treatment_given(STAY, 30, 22, KIDNEY)
    case = read_request(request_at(STAY, 30, KIDNEY, plans=[plan], horizon_hours=22), KIDNEY)
    assert case.plans[0].treatments == (Treatment("crrt", 0, 10, 30), Treatment("ihd", 20, 22))


def test_untimed_dialysis_never_reads_as_untreated():
    stay = replace(STAY, history=replace(STAY.history, treatments=()), untimed_dialysis=True)
    case = read_request(request_at(stay, 30, KIDNEY), KIDNEY)
    assert case.stated_known_since_h == -6
    assert case.data_used["results"]["creatinine"] == 1

import pytest

from renalcast.forecasts.warnings import cautions
from tests.builders import (
    KIDNEY,
    RISE,
    SESSION,
    STOP,
    body,
    case_of,
    on_crrt,
    result,
    results,
    treatment,
    typical,
)


def with_results(*more):
    return body([*results(RISE), *more])


@pytest.mark.parametrize(
    ("request_body", "codes"),
    [
        (body(), ""),
        (on_crrt(), ""),
        (typical(), ""),
        (body(results(RISE, last=-25)), "stale-result"),
        (body(results([1.0, 1.0], every=300)), "single-result"),
        (body(signals=["bun"]), "no-result"),
        (body(results([*RISE, 2.2])), "unrecorded-dialysis"),
        (body(results([*RISE, 2.2, 2.9])), "unrecorded-dialysis"),
        (body(known_since=-30), "untimed-treatment"),
        (body(patient={"esrd": True}), "esrd-without-dialysis"),
        (body(results([45, 47])), "check-unit"),
        (body(thresholds=[{"signal": "creatinine", "above": 350, "unit": "mg/dL"}]), "check-unit"),
        (body(results(RISE, last=-9), [treatment("ihd", -8, -4)]), "no-result-since-dialysis"),
        (body(treatments=[treatment("ihd", -1)], plans=[STOP, SESSION]), "session-cut-short"),
        (body(treatments=[treatment("ihd", -4, 0)], plans=[STOP]), ""),
        (with_results(result(-400, 6.0, "potassium")), "high-potassium"),
        (with_results(*results([6.5, 5.9], "potassium")), ""),
        (with_results(*results([4, 13], "potassium")), "high-potassium latest-result-left-out"),
        (with_results(result(0, 12, "bicarbonate")), "low-bicarbonate"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_case_gets_just_its_warnings(request_body, codes):
    assert [each["code"] for each in cautions(case_of(request_body))] == codes.split()


def test_high_potassium_is_flagged_by_a_model_that_does_not_read_it():
    vocabulary = KIDNEY.model_copy(update={"signals": {"creatinine": KIDNEY.signals["creatinine"]}})
    case = case_of(with_results(result(-2, 6.4, "potassium")), vocabulary)
    assert "6.4 mmol/L, 2 h ago" in cautions(case)[0]["message"]

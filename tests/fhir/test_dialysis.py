import pytest

from renalcast.errors import InvalidRequest
from tests.builders import at
from tests.fhir.resources import (
    CPT,
    CRRT,
    IHD,
    MIMIC,
    PCS,
    PD,
    SLED,
    SNOMED,
    coded,
    creatinines,
    hour_of,
    observation,
    period,
    procedure,
    read,
    resource,
    runs,
    warned,
)

LABS = creatinines()
VISIT = resource("Encounter", id="visit", status="finished", period=period(-200, -20))
IN_VISIT = {"encounter": {"reference": "Encounter/visit"}}
MARCH_2 = "2026-03-02T00:00:00Z"  # From hour -56 to hour -32.


def dialysed(*procedures):
    return read(*procedures, *LABS, VISIT, no_dialysis=False)


def billed(code, system=PCS, **fields):
    return procedure("", code=coded(code, system), performedDateTime=MARCH_2, **fields)


def known_since(reading):
    return hour_of(reading.request.history.treatments_known_since)


@pytest.mark.parametrize(
    ("record", "run"),
    [
        (procedure(IHD, -30, -26), ("ihd", -30, -26)),
        (procedure("302497006", -30, -28, status="stopped"), ("ihd", -30, -28)),
        (procedure(SLED, -30, -20), ("sled", -30, -20)),
        (procedure("233590002", -90, -20, status="on-hold"), ("crrt", -90, -20)),
        (procedure(CRRT, -90), ("crrt", -90, None)),
        (procedure(PD, -9000), ("pd", -9000, None)),
        (procedure(IHD, -2), ("ihd", -2, None)),
        (procedure(IHD, -2, 2, status="in-progress"), ("ihd", -2, None)),
        (procedure(IHD, -2, 40), ("ihd", -2, None)),
        (procedure("", -30, -26, code=coded("5A1D70Z", PCS)), ("ihd", -30, -26)),
        (procedure("", -30, -6, code=coded("225802", f"{MIMIC}mimic-d-items")), ("crrt", -30, -6)),
        (
            procedure(
                "",
                -30,
                -6,
                code={"coding": [{"system": SNOMED, "code": c} for c in ("302497006", CRRT)]},
            ),
            ("crrt", -30, -6),
        ),
    ],
)
def test_a_timed_record_is_a_run(record, run):
    reading = dialysed(record)
    assert (runs(reading), known_since(reading), reading.warnings) == ([run], None, [])


@pytest.mark.parametrize(
    ("record", "until"),
    [
        pytest.param(procedure(IHD, performedDateTime=at(-50)), -38, id="no length"),
        pytest.param(procedure(IHD, -50, status="completed"), -38, id="no end"),
        pytest.param(procedure(IHD, -50, -50), -38, id="ends as it starts"),
        pytest.param(procedure(IHD, -50, -54), -38, id="ends before it starts"),
        pytest.param(procedure(IHD, -50), -38, id="still open"),
        pytest.param(procedure(IHD, -70, -26), -26, id="closed days later"),
        pytest.param(procedure(IHD, performedDateTime="2026-03-02"), -32, id="a day"),
        pytest.param(procedure(IHD, performedString="Monday", **IN_VISIT), -20, id="words"),
        pytest.param(procedure("265764009", -50, -46), -46, id="no modality"),
        pytest.param(procedure(CRRT, -90, **IN_VISIT), -20, id="open past discharge"),
        pytest.param(procedure(IHD, -50, -46, modifierExtension=[{}]), -46, id="modified"),
        pytest.param(billed("5A1D70Z"), -32, id="billed"),
        pytest.param(billed("90945", CPT), -32, id="billed as either"),
        pytest.param(billed("5A1D60Z", **IN_VISIT), -20, id="a billed course"),
    ],
)
def test_a_record_that_cannot_be_timed_sets_known_since_and_is_never_guessed(record, until):
    reading = dialysed(record)
    assert (runs(reading), known_since(reading)) == ([], until)
    assert warned(reading) == {"untimed-dialysis"}
    assert reading.ignored[0]["path"] == "bundle.entry[0]"


@pytest.mark.parametrize(
    "record",
    [
        procedure(IHD, performedDateTime=at(-3)),
        procedure(CRRT, -90, status="on-hold"),
        procedure(IHD),
    ],
)
def test_untimed_dialysis_with_no_result_since_is_answered_with_a_stronger_warning(record):
    reading = read(record, observation(-30, 3.0), observation(-6, 4.0), no_dialysis=False)
    assert known_since(reading) == -6
    assert "may have come after the latest creatinine" in reading.warnings[0]["message"]


def test_open_crrt_cannot_outlast_the_session_that_followed_it():
    reading = dialysed(procedure(CRRT, -150), procedure(IHD, -30, -26))
    assert (runs(reading), known_since(reading)) == ([("ihd", -30, -26)], -30)


@pytest.mark.parametrize(
    ("timed", "claim", "until"),
    [
        (procedure(IHD, -46, -42), billed("5A1D70Z"), None),
        (procedure(IHD, -46, -42), billed("90935", CPT), None),
        (procedure(IHD, -46, -42), procedure(IHD, performedDateTime=at(-46)), None),
        (procedure(CRRT, -10), billed("5A1D60Z"), None),
        (procedure(IHD, -70, -66), billed("5A1D70Z"), -32),
        (procedure(IHD, -46, -42), billed("5A1D90Z"), -32),
    ],
)
def test_a_billing_code_adds_nothing_only_if_a_timed_run_explains_it(timed, claim, until):
    reading = dialysed(timed, claim)
    assert (len(runs(reading)), known_since(reading)) == (1, until)


@pytest.mark.parametrize(
    "record",
    [
        procedure(IHD, -30, -26, status="not-done"),
        procedure(IHD, -30, -26, status="entered-in-error"),
        procedure(IHD, -30, -26, status="preparation"),
        procedure("736919006", -30, -26),
        procedure("182750009", -30, -26),
        procedure("local", -30, -26, code={"text": "Hemodialysis"}),
        procedure(IHD, 2, 6),
        procedure(IHD, performedDateTime="2025-01-01"),
    ],
)
def test_a_bundle_with_no_recent_dialysis_must_say_so(record):
    with pytest.raises(InvalidRequest, match='"no_dialysis": true'):
        dialysed(record)
    reading = read(record, *LABS, no_dialysis=True)
    assert (runs(reading), known_since(reading), len(reading.ignored)) == ([], None, 1)


@pytest.mark.parametrize(
    ("record", "code"),
    [
        (procedure(IHD, -30, -26, status="unknown"), "unconfirmed-dialysis"),
        (procedure(IHD, -30, -26), "dialysis-on-chart"),
        (procedure("", code=coded("7", "urn:local", display="CVVHDF")), "unknown-dialysis-code"),
    ],
)
def test_doubt_about_dialysis_is_a_warning(record, code):
    assert code in warned(read(record, *LABS, no_dialysis=True))

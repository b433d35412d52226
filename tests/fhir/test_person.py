import pytest

from renalcast.errors import InvalidRequest
from tests.builders import at
from tests.fhir.resources import coded, esrd, observation, patient, period, read, resource, warned

GOOD = observation(-1, 6.0)
VISITS = [
    resource("Encounter", id="past", period=period(-900, -800)),
    resource("Encounter", id="later", period=period(900, 990)),
]


@pytest.mark.parametrize(
    ("fields", "has_esrd"),
    [
        ({"onsetDateTime": "2024"}, True),
        ({"recordedDate": at(-5)}, True),
        ({"onsetPeriod": period(-99)}, True),
        ({"encounter": {"reference": "Encounter/past"}}, True),
        ({"onsetDateTime": "2024", "abatementDateTime": "2027"}, True),
        ({"encounter": {"reference": "Encounter/later"}}, None),
        ({"onsetDateTime": at(5)}, None),
        ({"onsetDateTime": "2024", "abatementDateTime": "2025"}, None),
        ({"onsetDateTime": "2024", "clinicalStatus": coded("resolved")}, None),
        ({"onsetDateTime": "2024", "verificationStatus": coded("refuted")}, None),
        ({}, None),
    ],
)
def test_esrd_holds_only_while_a_dated_condition_says_so(fields, has_esrd):
    reading = read(GOOD, esrd(**fields), *VISITS)
    assert reading.request.patient.esrd is has_esrd
    assert len(reading.ignored) == (0 if has_esrd else 1)
    assert ("undated-esrd" in warned(reading)) == (not fields)


@pytest.mark.parametrize(
    ("born", "age"),
    [("1962-03-04", 64), ("1962-03-05", 63), ("1962", 63), ("2030-01-01", None), ("soon", None)],
)
def test_age_is_in_completed_years_at_as_of(born, age):
    assert read(GOOD, patient(birthDate=born)).request.patient.age_years == age


def test_a_child_is_refused():
    with pytest.raises(InvalidRequest, match=r"birthDate.*18"):
        read(GOOD, patient(birthDate="2010-01-01"))


def test_a_death_before_as_of_is_a_warning():
    assert warned(read(GOOD, patient(deceasedDateTime=at(-0.5)))) == {"patient-deceased"}
    assert not warned(read(GOOD, patient(deceasedDateTime=at(5))))


def test_the_caller_may_add_what_the_chart_lacks():
    details = read(GOOD, patient(), patient={"weight_kg": 51, "esrd": True}).request.patient
    assert (details.id, details.age_years, details.weight_kg, details.esrd) == ("a17", 64, 51, True)

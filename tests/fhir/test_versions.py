from itertools import permutations

import pytest

from tests.builders import at
from tests.fhir.resources import IHD, POTASSIUM, coded, observation, procedure, read, runs, series

GOOD = observation(-12, 2.0)
TUBE = [{"system": "https://lab.example/accession", "value": "7"}]


def edited(hour):
    return {"meta": {"lastUpdated": at(hour)}}


@pytest.mark.parametrize("link", [{"id": "x"}, {"identifier": TUBE}])
@pytest.mark.parametrize(
    ("first", "second", "left"),
    [
        (edited(-2), edited(-1), [(-3, 3.0)]),
        ({"issued": at(-2)}, {"issued": at(-1)}, [(-3, 3.0)]),
        ({"meta": {"versionId": "9"}}, {"meta": {"versionId": "10"}}, [(-3, 3.0)]),
        ({}, {"status": "corrected", "effectiveDateTime": at(-4)}, [(-4, 3.0)]),
        ({"status": "preliminary"}, {}, [(-3, 3.0)]),
        (edited(-2) | {"status": "entered-in-error"}, edited(-1), [(-3, 3.0)]),
        (edited(-2), edited(-1) | {"status": "entered-in-error"}, []),
        (edited(-2), {"status": "cancelled", "valueQuantity": None}, []),
    ],
)
def test_only_the_latest_version_counts_in_either_order(link, first, second, left):
    versions = [observation(-3, 9.0, **link | first), observation(-3, 3.0, **link | second)]
    for ordered in permutations(versions):
        assert series(read(GOOD, *ordered)) == [(-12, 2.0), *left]


@pytest.mark.parametrize(
    "revision",
    [
        {"status": "entered-in-error", "code": None, "subject": None},
        {"status": "corrected", "code": coded("2161-8")},
        {"status": "corrected", "subject": {"reference": "Patient/b2"}},
    ],
)
def test_a_revision_that_is_no_longer_this_patients_creatinine_withdraws_it(revision):
    versions = [observation(-3, 9.0, id="x", **revision), observation(-3, 9.0, id="x")]
    assert series(read(GOOD, *versions, patient={"id": "a17"})) == [(-12, 2.0)]


def test_a_bare_retraction_withdraws_every_version_with_its_identifier():
    versions = [observation(-3, 9.0, identifier=TUBE, status=s) for s in ("preliminary", "final")]
    retraction = observation(None, None, identifier=TUBE, status="entered-in-error", subject=None)
    assert series(read(GOOD, retraction, *versions)) == [(-12, 2.0)]


def test_a_shared_accession_or_order_number_withdraws_nothing():
    cancelled = observation(-3, None, POTASSIUM, identifier=TUBE, status="cancelled")
    draws = [observation(hour, 3.0, identifier=TUBE) for hour in (-6, -3)]
    assert series(read(cancelled, *draws)) == [(-6, 3.0), (-3, 3.0)]


def test_a_closed_session_replaces_its_open_version():
    assert runs(read(GOOD, procedure(IHD, -30, -26, id="x"), procedure(IHD, -30, id="x"))) == [
        ("ihd", -30, -26)
    ]

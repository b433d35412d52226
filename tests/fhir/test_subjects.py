import pytest

from renalcast.errors import InvalidRequest
from tests.fhir.resources import (
    IHD,
    observation,
    patient,
    procedure,
    read,
    reasons,
    runs,
    series,
    warned,
)

A, B = "https://a.example/fhir/", "https://b.example/fhir/"
MRN = {"system": "https://a.example/mrn", "value": "42"}


def about(reference, hour=-1, server=None):
    entry = {"resource": observation(hour, 2.0, subject={"reference": reference})}
    return entry | ({"fullUrl": f"{server}Observation/{entry['resource']['id']}"} if server else {})


def filed(url, **fields):
    return {"fullUrl": url, "resource": patient(**fields)}


@pytest.mark.parametrize(
    "entries",
    [
        [filed("urn:uuid:1b2c"), about("urn:uuid:1b2c"), about("Patient/a17", -2)],
        [filed(f"{A}Patient/a17"), about("Patient/a17", server=A), about("Patient/a17", -2)],
        [filed(f"{A}Patient/a17"), about(f"{A}Patient/a17/_history/3"), about("Patient/a17", -2)],
        [patient(), about(f"{A}Patient/a17"), about(f"{A}Patient/a17", -2)],
        [
            patient(identifier=[MRN]),
            observation(-1, 2.0, subject={"identifier": MRN}),
            about("Patient?identifier=https://a.example/mrn|42", -2),
        ],
        [patient(), observation(-1, 2.0, subject=None), observation(-2, 2.0, subject=None)],
        [
            observation(
                hour,
                2.0,
                subject={"reference": "#p"},
                contained=[patient(id="p", identifier=[MRN])],
            )
            for hour in (-1, -2)
        ],
    ],
)
def test_the_spellings_of_one_patient_are_one_patient(entries):
    reading = read(*entries)
    assert len(series(reading)) == 2
    assert (reading.request.patient.age_years, reading.request.patient.sex) == (64, "male")


@pytest.mark.parametrize(
    "entries",
    [
        [about("Patient/a17"), about("Patient/b2")],
        [patient(), patient(id="b2"), about("Patient/a17")],
        [patient(id="b2"), about("Patient/a17")],
        [about("Patient/a17", server=A), about("Patient/a17", server=B)],
        [about("Patient/a17"), about(f"{B}Patient/a17")],
        [filed("urn:uuid:1"), filed("urn:uuid:2"), about("urn:uuid:1"), about("urn:uuid:2")],
        [about("Patient/a17"), procedure(IHD, -9, -5, subject={"reference": "Patient/b2"})],
    ],
)
def test_two_patients_are_refused(entries):
    with pytest.raises(InvalidRequest, match=r"2 patients.*patient\.id"):
        read(*entries)


def test_naming_a_patient_leaves_the_others_out_unnamed():
    other = {"reference": "Patient/b2"}
    entries = [patient(id="b2", gender="female"), patient(), observation(-1, 2.0)]
    entries += [
        observation(0, 9, subject=other, id="theirs"),
        procedure(IHD, -9, -5, subject=other),
    ]
    reading = read(*entries, patient={"id": "a17"})
    assert (series(reading), runs(reading)) == ([(-1, 2.0)], [])
    assert reading.request.patient.sex == "male"
    assert reasons(reading)["bundle.entry[3]"] == "Observation: it is about another patient"
    with pytest.raises(InvalidRequest, match=r"patient\.id: is not the id"):
        read(*entries, patient={"id": "c3"})


def test_an_id_shared_by_two_servers_is_named_by_its_url():
    entries = [about("Patient/a17", -1, A), about("Patient/a17", -2, B)]
    with pytest.raises(InvalidRequest, match="full URL"):
        read(*entries, patient={"id": "a17"})
    assert series(read(*entries, patient={"id": f"{B}Patient/a17"})) == [(-2, 2.0)]


def test_what_names_no_patient_is_neither_used_nor_taken_for_nothing():
    nobody = [observation(-2, 9.0, subject=None), procedure(IHD, -9, -5, subject=None)]
    reading = read(observation(-1, 2.0), *nobody, about("Device/analyser"))
    assert (series(reading), runs(reading)) == ([(-1, 2.0)], [])
    assert {"unattributed-resource", "untimed-dialysis"} <= warned(reading)

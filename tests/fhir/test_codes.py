import pytest

from renalcast.fhir.codes import InvalidCodeTable, load_codes
from tests.fhir.resources import coded, observation, procedure, read, runs, series

SITE = """
[creatinine]
"https://lab.example/tests" = ["CREA"]

[crrt]
snomed = ["265764009"]
"""


def test_a_site_adds_codes_and_changes_meanings(tmp_path, monkeypatch):
    (table := tmp_path / "codes.toml").write_text(SITE, encoding="utf-8-sig")
    monkeypatch.setenv("RENALCAST_FHIR_CODES", str(table))
    local = observation(-1, 3.0, code=coded("CREA", "https://lab.example/tests"))
    reading = read(local, observation(-9, 2.0), procedure("265764009", -30))
    assert (series(reading), runs(reading)) == ([(-9, 2), (-1, 3)], [("crrt", -30, None)])
    tokens = load_codes().search_tokens(["creatinine"])
    assert {"https://lab.example/tests|CREA", "http://loinc.org|2160-0"} <= set(tokens)
    assert not any("mimic" in token for token in tokens)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[creatinin]\nloinc = ["1"]', r"\[creatinin\] is not one of"),
        ('[creatinine]\nlionc = ["1"]', "lionc is neither"),
        ("[creatinine]\nloinc = [1]", "creatinine.loinc.0 is malformed"),
        ("[creatinine", "TOML"),
    ],
)
def test_a_faulty_table_is_refused_by_name(tmp_path, text, cause):
    (table := tmp_path / "codes.toml").write_text(text)
    with pytest.raises(InvalidCodeTable, match=f"codes.toml: .*{cause}"):
        load_codes(table)

import pytest

from renalcast.clinical.units import collected_unit, conversion_factor, urea_to_bun_factor


@pytest.mark.parametrize(
    "unit", ["umol/L", "µmol/L", "μmol/l", "µmol/L".upper(), " micromol / L", "mumol/L", "mcmol/L"]
)
def test_every_spelling_of_micromoles(unit):
    assert 88.42 * conversion_factor("creatinine", unit, "mg/dL") == pytest.approx(1)


@pytest.mark.parametrize(
    ("signal", "value", "unit", "target", "expected"),
    [
        ("creatinine", 0.1768, "mmol/L", "mg/dL", 2.0),
        ("creatinine", 12, "mg/L", "mg/dL", 1.2),
        ("creatinine", 1.2, "mg%", "umol/L", 106.1),
        ("bun", 10, "mmol/L", "mg/dL", 28.01),
        ("potassium", 4.1, "mEq/L", "mmol/L", 4.1),
        ("weight", 176.4, "[lb_av]", "kg", 80.0),
        ("severity", -1, "1", "1", -1),
    ],
)
def test_known_conversions(signal, value, unit, target, expected):
    assert value * conversion_factor(signal, unit, target) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("signal", "unit"), [("creatinine", "mL/min"), ("potassium", "mg/dL"), ("lactate", "mg/dL")]
)
def test_other_units_are_not_guessed(signal, unit):
    assert conversion_factor(signal, unit, "mmol/L") is None


@pytest.mark.parametrize(("unit", "factor"), [("mmol/L", 2.801), ("mg/dL", 0.4664), ("g/L", 46.65)])
def test_whole_urea_becomes_urea_nitrogen(unit, factor):
    assert urea_to_bun_factor(unit) == pytest.approx(factor, rel=1e-3)


def test_urine_units_tell_volumes_from_rates():
    assert (collected_unit("L").factor, collected_unit("cc").is_rate) == (1000, False)
    assert collected_unit("ml/kg/hr").per_kg
    assert collected_unit("mL/(24.h)").factor == pytest.approx(1 / 24)
    assert collected_unit("mg/dL") is None

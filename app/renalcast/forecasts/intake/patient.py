"""What a request says of the person."""

from renalcast.clinical.history import MAX_AGE_YEARS, MAX_WEIGHT_KG, MIN_ADULT_KG, Patient
from renalcast.clinical.kidneys import CREATININE, about_kidneys
from renalcast.clinical.vocabulary import Vocabulary
from renalcast.errors import InvalidRequest
from renalcast.forecasts.answer import Ignored
from renalcast.forecasts.intake.measurements import Unusable, plausible, unit_factor
from renalcast.forecasts.request import PatientDetails, Quantity


def read_patient(stated: PatientDetails, vocabulary: Vocabulary) -> tuple[Patient, list[Ignored]]:
    ignored: list[Ignored] = []

    def within(field: str, low: float, high: float) -> float | None:
        value: float | None = getattr(stated, field)
        if value is None or low <= value <= high:
            return value
        reason = f"outside the plausible {low:g} to {high:g}, so it is taken as unknown"
        ignored.append({"path": f"patient.{field}", "reason": reason})
        return None

    if stated.age_years is not None and stated.age_years < vocabulary.min_age_years:
        problem = f"this model is for patients aged {vocabulary.min_age_years:g} or more"
        raise InvalidRequest("patient.age_years", problem)
    baseline = stated.baseline_creatinine
    if baseline is not None and not about_kidneys(vocabulary):
        ignored.append({"path": "patient.baseline_creatinine", "reason": "not read by this model"})
        baseline = None
    adult = vocabulary.min_age_years >= 18
    patient = Patient(
        age_years=within("age_years", 0, MAX_AGE_YEARS),
        sex="female" if stated.sex == "female" else "male" if stated.sex == "male" else None,
        weight_kg=within("weight_kg", MIN_ADULT_KG if adult else 0.2, MAX_WEIGHT_KG),
        esrd=stated.esrd,
        baseline_creatinine_mg_dl=None if baseline is None else _mg_dl(baseline, vocabulary),
        covariates=stated.covariates,
    )
    return patient, ignored


def _mg_dl(baseline: Quantity, vocabulary: Vocabulary) -> float:
    signal = vocabulary.signals[CREATININE]
    try:
        factor = unit_factor(CREATININE, signal, baseline.unit, None)
        return plausible(CREATININE, signal, baseline.value * factor)
    except Unusable as fault:
        raise fault.refusal("patient.baseline_creatinine") from None

"""A cohort's files, checked and brought to one form: our names, hours and the model's units."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from renalcast.clinical.units import conversion_factor
from renalcast.clinical.vocabulary import Vocabulary
from renalcast.cohorts.mapping import MAPPING_FILE, ExportMapping, folded
from renalcast.cohorts.results import FEW_SLIPS, load_results
from renalcast.cohorts.sheet import COVARIATE_PREFIX, Sheet, open_sheet
from renalcast.cohorts.tables import Tally
from renalcast.cohorts.timeline import Timeline
from renalcast.errors import InvalidCohort

INTENSITIES = ("effluent_ml_kg_h", "blood_flow_ml_min", "amount")
TIMINGS = ("recorded", "imputed", "problem_list")
PLAUSIBLE_PATIENT = {
    "age_years": (0, 120),
    "weight_kg": (20, 400),
    "baseline_creatinine_mg_dl": (0.08, 50),
}
# Columns that hold one of those in another unit, with the factor to it.
_OTHER_UNITS = {
    "weight_lb": ("weight_kg", conversion_factor("weight", "lb", "kg")),
    "baseline_creatinine_umol_l": (
        "baseline_creatinine_mg_dl",
        conversion_factor("creatinine", "umol/L", "mg/dL"),
    ),
}

# Each table's columns, with the other names that need no mapping.
_COLUMNS: dict[str, dict[str, tuple[str, ...]]] = {
    "patients": {
        **dict.fromkeys(("patient_id", "person_id", "sex", "esrd", "untimed_dialysis"), ()),
        **dict.fromkeys((*PLAUSIBLE_PATIENT, *_OTHER_UNITS), ()),
        "admitted_at": ("admission_time", "admittime"),
    },
    "measurements": {
        **dict.fromkeys(("patient_id", "time_h", "signal", "value", "unit", "start_h"), ()),
        "time": ("timestamp", "datetime", "charttime"),
        "start": ("start_time",),
    },
    "treatments": {
        **dict.fromkeys(("patient_id", "kind", "start_h", "end_h", "timing", *INTENSITIES), ()),
        "start": ("start_time", "starttime"),
        "end": ("end_time", "endtime"),
    },
}
_FLAGS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "1.0"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0", "0.0"), False),
}
_SEXES = {
    **dict.fromkeys(("female", "f", "woman"), "female"),
    **dict.fromkeys(("male", "m", "man"), "male"),
    **dict.fromkeys(("other", "o", "u", "x"), "other"),
}


@dataclass(frozen=True, slots=True)
class Loaded:
    """`results` and `treatments` name a patient by `patient`, their row in `patients`."""

    patients: pl.DataFrame
    results: pl.DataFrame
    treatments: pl.DataFrame
    counts_from_admission: bool


def load(folder: Path, vocabulary: Vocabulary, mapping: ExportMapping, tally: Tally) -> Loaded:
    patient_sheet, measurement_sheet, treatment_sheet = (
        open_sheet(folder, table, columns, mapping, tally) for table, columns in _COLUMNS.items()
    )
    timeline = Timeline(patient_sheet, measurement_sheet, treatment_sheet)
    if vocabulary.needs_admission_time and not timeline.counts_from_admission:
        raise InvalidCohort(f"{patient_sheet.path}: this model needs a column admitted_at")
    patients = _patients(patient_sheet, tally)
    return Loaded(
        patients,
        load_results(measurement_sheet, timeline, patients["weight_kg"], vocabulary, tally),
        _treatments(treatment_sheet, timeline, vocabulary),
        timeline.counts_from_admission,
    )


def _patients(sheet: Sheet, tally: Tally) -> pl.DataFrame:
    def flag(column: str) -> pl.Series:
        return sheet.choice(column, _FLAGS, pl.Boolean(), "true, false or empty")

    ids = sheet.text("patient_id")
    covariates = sorted(name for name in sheet.frame.columns if name.startswith(COVARIATE_PREFIX))
    sex = sheet.choice("sex", _SEXES, pl.String(), "female, male, other or empty")
    patients = pl.DataFrame({"patient_id": ids}).with_columns(
        person_id=sheet.text("person_id").fill_null(ids),
        sex=sex.replace("other", None),
        esrd=flag("esrd"),
        untimed_dialysis=flag("untimed_dialysis") if "untimed_dialysis" in sheet else False,
        **{name: sheet.numbers(name) for name in (*PLAUSIBLE_PATIENT, *covariates)},
    )
    for column, (name, factor) in _OTHER_UNITS.items():
        patients = patients.with_columns(patients[name].fill_null(sheet.numbers(column) * factor))
    for name, (low, high) in PLAUSIBLE_PATIENT.items():
        plausible = patients[name].is_between(low, high)
        # Under a wrong unit, the values that happen to be in range are wrong too.
        if (~plausible).sum() > max(FEW_SLIPS, plausible.sum()):
            raise InvalidCohort(
                f"{sheet.path}: most {name} values are outside {low:g} to {high:g}; check their "
                f"unit (the columns {' and '.join(_OTHER_UNITS)} are also read)"
            )
    return without_implausible_details(patients, tally)


def without_implausible_details(patients: pl.DataFrame, tally: Tally) -> pl.DataFrame:
    for name, (low, high) in PLAUSIBLE_PATIENT.items():
        if name in patients.columns:
            plausible = patients[name].is_between(low, high)
            tally.changed[f"{name} outside {low:g} to {high:g}: now unknown"] += int(
                (~plausible).sum()
            )
            patients = patients.with_columns(pl.when(plausible).then(name).alias(name))
    return patients


def _treatments(sheet: Sheet, timeline: Timeline, vocabulary: Vocabulary) -> pl.DataFrame:
    """A treatment is never left out: one that cannot be read stops the cohort."""
    sheet.require("kind")
    kinds = {folded(name): name for name in vocabulary.treatments}
    kinds |= {
        folded(theirs): kinds.get(folded(ours), "") for theirs, ours in sheet.mapping.kinds.items()
    }
    kind = sheet.lookup("kind", kinds, pl.String()).fill_null("")
    known = ", ".join(vocabulary.treatments)
    sheet.refuse(kind == "", "kind", f"is not one of {known}; map it in {MAPPING_FILE}")

    start_h, end_h = timeline.hours(sheet, "start_h"), timeline.hours(sheet, "end_h")
    sheet.refuse(end_h < start_h, "kind", "ends before it starts")
    intensity = pl.Series(dtype=pl.Float64).extend_constant(None, len(kind))
    for name, declared in vocabulary.treatments.items():
        if declared.max_hours:
            too_long = (kind == name) & (end_h - start_h > declared.max_hours + 1e-6)
            sheet.refuse(too_long, "kind", f"lasts over {declared.max_hours:g} h; check its end")
        if declared.intensity:
            stated = sheet.numbers(declared.intensity)
            sheet.refuse((kind == name) & (stated <= 0), declared.intensity, "is not above zero")
            intensity = stated.zip_with(kind == name, intensity)
    timing = sheet.choice(
        "timing", {name: name for name in TIMINGS}, pl.String(), " or ".join(TIMINGS)
    )
    return pl.DataFrame(
        {
            "patient": timeline.patient_rows(sheet),
            "start_h": start_h,
            "end_h": end_h,
            "kind": kind,
            "intensity": intensity,
            "timing": timing.fill_null("recorded"),
        }
    )

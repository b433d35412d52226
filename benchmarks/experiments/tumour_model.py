"""The `tumour` recipe on simulated courses: their cohort, and its forecasts of their branches."""

import numpy as np
import polars as pl

from benchmarks.experiments.engine import RECIPES
from benchmarks.experiments.tumour_simulator import Courses, Flags, Origins
from renalcast.cgp.layout import Floats
from renalcast.checkpoints.checkpoint import Checkpoint
from renalcast.clinical.history import History, Patient, Series, Treatment
from renalcast.cohorts.tables import CohortTables
from renalcast.forecasts.encoding import dosing_of, encode

RECIPE = RECIPES / "tumour.toml"
# By chemotherapy + 2 × radiotherapy.
KINDS = ("", "chemotherapy", "radiotherapy", "chemoradiotherapy")
# The score is in cm³, so smaller tumours hardly count, yet they would rule a fit to logarithms.
SMALL_VOLUME = 30.0
TYPICAL_VOLUME = 300.0
# The recipe reads logarithms, so a tumour that has gone is recorded at this size.
DETECTABLE_VOLUME = 1.0


def as_tables(courses: Courses) -> CohortTables:
    """Tumours that begin large, up to and including their first small volume.

    That rule looks only at the past, so it does not bias the fit.
    """
    large_so_far = np.logical_and.accumulate(courses.volumes >= SMALL_VOLUME, axis=1)
    days = np.arange(large_so_far.shape[1])
    followed = large_so_far & (days < courses.last_days[:, None])
    patients, seen = np.nonzero(followed | np.roll(followed, 1, axis=1))
    measurements = pl.DataFrame(
        {
            "patient_id": patients.astype(str),
            "time_h": 24.0 * seen,
            "value": courses.volumes[patients, seen].clip(DETECTABLE_VOLUME),
        }
    ).with_columns(signal=pl.lit("volume"), unit=pl.lit("cm3"))
    kinds = kinds_of(courses.doses)
    patients, dosed = np.nonzero(kinds * followed[:, :-1])
    treatments = pl.DataFrame(
        {
            "patient_id": patients.astype(str),
            "kind": np.array(KINDS)[kinds[patients, dosed]],
            "start_h": 24.0 * dosed,
            "end_h": 24.0 * dosed,
        }
    )
    (large,) = np.nonzero(followed[:, 0])
    everyone = pl.DataFrame(
        {"patient_id": large.astype(str), "covariate_size": size_of(courses.volumes[large, 0])}
    )
    return CohortTables(everyone, measurements, treatments)


def size_of(first_volumes: Floats) -> Floats:
    return np.log(first_volumes / TYPICAL_VOLUME)


def kinds_of(doses: Flags) -> np.ndarray:
    return doses @ np.array([1, 2])


def as_treatments(doses: Flags, first_day: int = 0) -> tuple[Treatment, ...]:
    by_day = enumerate(kinds_of(doses).tolist(), first_day)
    return tuple(Treatment(KINDS[kind], 24.0 * day, 24.0 * day) for day, kind in by_day if kind)


def history_at(courses: Courses, patient: int, day: int) -> History:
    """The day's volume is known, and its doses are still to be chosen."""
    volumes = courses.volumes[patient, : day + 1].clip(DETECTABLE_VOLUME)
    return History(
        Patient(covariates={"size": float(size_of(volumes[0]))}),
        {"volume": Series(24.0 * np.arange(-day, 1), volumes)},
        as_treatments(courses.doses[patient, :day], -day),
        admitted_h=-24.0 * day,
    )


def model_forecasts(
    checkpoint: Checkpoint, courses: Courses, origins: Origins, plans: Flags
) -> Floats:
    """The mean volume at the end of each plan: (origins, branches).

    These are the means that `forecast` gives, without the cost of its requests and bands.
    """
    vocabulary, sampler = checkpoint.recipe.vocabulary, checkpoint.sampler
    layout, end_h = sampler.prior.layout, np.array([24.0 * plans.shape[2]])
    means = np.empty(plans.shape[:2])
    for row, (patient, day) in enumerate(zip(origins.patients, origins.days, strict=True)):
        history = history_at(courses, patient, day)
        reading = sampler.draw(encode(history, vocabulary, layout).trace, [0]).at(0, end_h)
        for branch, plan in enumerate(plans[row]):
            dosing = dosing_of(history.treatments + as_treatments(plan), vocabulary)
            means[row, branch] = reading.under(dosing).measured().mean()
    return means

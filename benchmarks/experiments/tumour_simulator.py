"""The tumour-growth benchmark of Geng, Lim, Bica and Melnychuk. Steps are days, volumes cm³.

Arrays have patients on the first axis. Doses end in an axis of [chemotherapy, radiotherapy].
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit
from scipy.stats import truncnorm

from renalcast.cgp.layout import Floats

Flags = NDArray[np.bool_]

DAYS = 59
CAPACITY = np.pi * 30**3 / 6
LETHAL_DIAMETER = 13.0
LETHAL_VOLUME = np.pi * LETHAL_DIAMETER**3 / 6
CELLS_PER_CM3 = 5.8e8
NOISE_SD = 0.01
CHEMO_DOSE = 5.0
# α·d + β·d² for d = 2 Gy and β = α/10, per unit of α.
RADIO_KILL = 2.4
POLICY_DAYS = 15

# The normal law of [ρ, β_c, α], before it is cut to positive values and the type is added.
TRAIT_MEANS = np.array([7e-5, 0.028, 0.0398])
_SDS = np.array([7.23e-3, 0.0007, 0.168])
TRAIT_COVARIANCE = np.array([[1, 0, 0.87], [0, 1, 0], [0.87, 0, 1]]) * np.outer(_SDS, _SDS)
TYPE_SHIFTS = np.array([[0, 0, 0.00398], [0, 0, 0], [0, 0.0028, 0]])
# By stage: weight, then μ and σ of the log diameter, then the largest diameter.
STAGES = np.array(
    [
        [1432, 1.72, 4.70, 5],
        [128, 1.96, 1.63, 13],
        [1306, 1.91, 9.40, 13],
        [7248, 2.76, 6.87, 13],
        [12840, 3.86, 8.82, 13],
    ]
)


@dataclass(frozen=True)
class Patients:
    types: NDArray[np.intp]
    traits: Floats
    first_volumes: Floats
    # By day, and far enough past the last for the longest branch.
    noise: Floats
    dose_dice: Floats
    recovery_dice: Floats


@dataclass(frozen=True)
class Courses:
    """`volumes[:, t]` is seen, and then `doses[:, t]` are given. Both are 0 after the last day."""

    patients: Patients
    volumes: Floats
    doses: Flags
    last_days: NDArray[np.intp]


class Origins(NamedTuple):
    """The patient and the day of each forecast."""

    patients: NDArray[np.intp]
    days: NDArray[np.intp]


def draw_patients(count: int, generator: np.random.Generator) -> Patients:
    traits = np.empty((0, 3))
    while len(traits) < count:
        drawn = generator.multivariate_normal(TRAIT_MEANS, TRAIT_COVARIANCE, count)
        traits = np.concatenate([traits, drawn[(drawn > 0).all(1)]])
    types = generator.integers(3, size=count)
    _, mu, sigma, largest = generator.choice(STAGES, count, p=STAGES[:, 0] / STAGES[:, 0].sum()).T
    limits = (np.log(0.3) - mu) / sigma, (np.log(largest) - mu) / sigma
    diameters = np.exp(truncnorm.rvs(*limits, mu, sigma, random_state=generator))
    return Patients(
        types=types,
        traits=traits[:count] + TYPE_SHIFTS[types],
        first_volumes=np.pi * diameters**3 / 6,
        noise=generator.normal(0, NOISE_SD, (count, DAYS + 6)),
        dose_dice=generator.random((count, DAYS, 2)),
        recovery_dice=generator.random((count, DAYS)),
    )


def drivers(volumes: Floats, chemo_levels: Floats, radiotherapy: Flags) -> Floats:
    """What multiplies [ρ, β_c, α] in a day's relative change. NaN for a negative volume."""
    with np.errstate(divide="ignore", invalid="ignore"):
        room = np.where(volumes == 0, 0.0, np.log(CAPACITY / volumes))
    return np.stack(np.broadcast_arrays(room, -chemo_levels, -RADIO_KILL * radiotherapy), -1)


def grow(
    volumes: Floats, chemo_levels: Floats, doses: Flags, traits: Floats, noise: Floats | float
) -> tuple[Floats, Floats]:
    """The next day's volumes, and the levels of the drug that acted on them."""
    chemo_levels = chemo_levels / 2 + CHEMO_DOSE * doses[..., 0]
    change = (drivers(volumes, chemo_levels, doses[..., 1]) * traits).sum(-1)
    return volumes * (1 + change + noise), chemo_levels


def chemo_levels_before(doses: Flags) -> Floats:
    """The drug's level on the day before each day: (patients, DAYS + 1)."""
    levels = np.zeros((len(doses), DAYS + 1))
    for day in range(DAYS):
        levels[:, day + 1] = levels[:, day] / 2 + CHEMO_DOSE * doses[:, day, 0]
    return levels


def treat(patients: Patients, gamma: float, watched: Floats | None = None) -> Courses:
    """Dose by each tumour's own past or, in a test set, by the volumes in `watched`."""
    count = len(patients.types)
    volumes, doses = np.zeros((count, DAYS + 1)), np.zeros((count, DAYS, 2), bool)
    volumes[:, 0] = patients.first_volumes
    chemo_levels, last_days = np.zeros(count), np.full(count, DAYS)
    for day in range(DAYS):
        followed, first = last_days > day, max(day - POLICY_DAYS, 0)
        seen = volumes[:, first:day] if watched is None else watched[:, first : day + 1]
        if seen.size:
            diameters = np.cbrt(6 * seen / np.pi).mean(1)
            chances = expit(gamma * (diameters / LETHAL_DIAMETER - 0.5))
            doses[:, day] = patients.dose_dice[:, day] < (chances * followed)[:, None]
        grown, chemo_levels = grow(
            volumes[:, day], chemo_levels, doses[:, day], patients.traits, patients.noise[:, day]
        )
        grown = grown.clip(0, LETHAL_VOLUME)
        recovered = patients.recovery_dice[:, day] < np.exp(-CELLS_PER_CM3 * grown)
        died = grown == LETHAL_VOLUME
        volumes[:, day + 1] = grown * (followed & ~recovered)
        last_days[followed & (recovered | died)] = day + 1
    return Courses(patients, volumes, doses, last_days)


def origins_of(courses: Courses) -> Origins:
    return Origins(*np.nonzero(np.arange(DAYS) < courses.last_days[:, None]))


def plans_at(courses: Courses, origins: Origins, steps: int) -> Flags:
    """The doses of each branch: (origins, branches, steps, 2).

    One step has every combination. More steps keep the day's doses, then slide a single one.
    """
    if steps == 1:
        combinations = np.array([[0, 0], [1, 0], [0, 1], [1, 1]], bool)
        return np.broadcast_to(combinations[:, None], (len(origins.days), 4, 1, 2))
    later = steps - 1
    plans = np.zeros((len(origins.days), 2 * later, steps, 2), bool)
    plans[:, :, 0] = courses.doses[origins][:, None]
    for kind in range(2):
        plans[:, kind * later : (kind + 1) * later, 1:, kind] = np.eye(later, dtype=bool)
    return plans


def branch(
    courses: Courses, origins: Origins, plans: Flags, traits: Floats, noise: Floats
) -> Floats:
    """The volume after each step of each plan: (origins, branches, steps).

    traits: (origins, 3). noise: (origins, steps). A first step that is factual is clipped.
    """
    volumes = courses.volumes[origins][:, None]
    chemo_levels = chemo_levels_before(courses.doses)[origins][:, None]
    reached = np.empty(plans.shape[:3])
    for step in range(plans.shape[2]):
        volumes, chemo_levels = grow(
            volumes, chemo_levels, plans[:, :, step], traits[:, None], noise[:, step, None]
        )
        if step == 0 and plans.shape[2] > 1:
            volumes = volumes.clip(0, LETHAL_VOLUME)
        reached[..., step] = volumes
    return reached


def true_branches(courses: Courses, origins: Origins, plans: Flags) -> Floats:
    days = origins.days[:, None] + np.arange(plans.shape[2])
    noise = courses.patients.noise[origins.patients[:, None], days]
    return branch(courses, origins, plans, courses.patients.traits[origins.patients], noise)


def treat_test_set(patients: Patients, gamma: float, steps: int) -> Courses:
    """With the benchmark's quirk: patient i is dosed by row i of the table of branches.

    Those rows belong to the first few patients, so repeating the simulation soon settles them.
    """
    watched = np.zeros((len(patients.types), DAYS + steps))
    while True:
        courses = treat(patients, gamma, watched)
        rows = _first_rows(courses, steps)
        if np.array_equal(rows, watched):
            return courses
        watched = rows


def _first_rows(courses: Courses, steps: int) -> Floats:
    """One row for each patient from the table ordered by patient, day and branch, padded with 0."""
    count = len(courses.volumes)
    origins = Origins(*(index[:count] for index in origins_of(courses)))
    reached = true_branches(courses, origins, plans_at(courses, origins, steps))
    rows = np.zeros((count, DAYS + steps))
    kept = np.argwhere(~np.isnan(reached).any(-1))
    for row, (origin, plan) in zip(rows, kept, strict=False):
        known = origins.days[origin] + 1
        row[:known] = courses.volumes[origins.patients[origin], :known]
        row[known : known + steps] = reached[origin, plan].clip(0)
    return rows


def error_percent(forecasts: Floats, truth: Floats) -> float:
    """The RMSE as a percentage of the lethal volume. Branches that end in NaN are dropped."""
    errors = (forecasts - truth)[~np.isnan(truth)]
    return float(100 * np.sqrt(np.mean(errors**2)) / LETHAL_VOLUME)

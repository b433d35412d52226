"""The best possible forecast: it knows the simulator, but no patient's traits or noise.

A day's relative change is linear in the traits, so their posterior is a normal cut to positive
values. The forecast is the mean outcome over draws from it.
"""

import numpy as np

from benchmarks.experiments import tumour_simulator as simulator
from benchmarks.experiments.tumour_simulator import Courses, Flags, Origins
from renalcast.cgp.layout import Floats


def oracle_forecasts(courses: Courses, origins: Origins, plans: Flags, draws: int = 64) -> Floats:
    """The expected volume at the end of each plan: (origins, branches)."""
    generator = np.random.default_rng(0)
    shifts = simulator.TYPE_SHIFTS[courses.patients.types[origins.patients]]
    means, covariances = _uncut_posterior(courses, origins, simulator.TRAIT_MEANS + shifts)
    factors = np.linalg.cholesky(covariances)
    no_noise = np.zeros((len(means), plans.shape[2]))
    totals, counts = np.zeros((2, *plans.shape[:2]))
    # Drawing goes on until every origin has enough draws with positive traits.
    accepted = np.zeros(len(means), int)
    while len(short := np.flatnonzero(accepted < draws)):
        normals = generator.standard_normal((len(short), 32, 3))
        drawn = means[short, None] + normals @ factors[short].mT
        rows, columns = np.nonzero((drawn > shifts[short, None]).all(-1))
        own = short[rows]
        at = Origins(origins.patients[own], origins.days[own])
        ends = simulator.branch(courses, at, plans[own], drawn[rows, columns], no_noise[own])[
            ..., -1
        ]
        np.add.at(totals, own, np.nan_to_num(ends))
        np.add.at(counts, own, ~np.isnan(ends))
        np.add.at(accepted, own, 1)
    return totals / counts.clip(1)


def _uncut_posterior(courses: Courses, origins: Origins, means: Floats) -> tuple[Floats, Floats]:
    """Bayesian linear regression on the days before each origin."""
    before, after = courses.volumes[:, :-1], courses.volumes[:, 1:]
    chemo_levels = simulator.chemo_levels_before(courses.doses)[:, 1:]
    drivers = simulator.drivers(before, chemo_levels, courses.doses[..., 1]) / simulator.NOISE_SD
    changes = (after / np.where(before > 0, before, 1) - 1) / simulator.NOISE_SD

    def so_far(terms: Floats) -> Floats:
        return (terms.cumsum(1) - terms)[origins]

    precision = np.linalg.inv(simulator.TRAIT_COVARIANCE)
    covariances = np.linalg.inv(precision + so_far(drivers[..., None] * drivers[..., None, :]))
    pulls = means @ precision + so_far(drivers * changes[..., None])
    return (covariances @ pulls[..., None])[..., 0], covariances

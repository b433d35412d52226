"""The moments at which dialysis is a live question, and the truth under each usual answer."""

import numpy as np
import polars as pl

from renalcast.cohorts.counterfactuals import HORIZONS_H, PLANS
from renalcast.cohorts.simulator.chart import assay, assay_noise
from renalcast.cohorts.simulator.clock import HOURS, LONGEST_STAY_H, step_at
from renalcast.cohorts.simulator.group import Group
from renalcast.cohorts.simulator.physiology import SIGNAL_UNITS

_ROUND_STEPS = np.array([step_at(hour) for hour in range(24, int(LONGEST_STAY_H), 12)])
_SAMPLED_SHARE = 0.2
_SICK_MG_DL = 2.5
_SITUATIONS = ("on_crrt", "untreated", "off_dialysis")


def counterfactual_table(group: Group) -> pl.DataFrame:
    """One row for each sampled moment, plan, horizon and signal.

    Moments are chosen from the chart so far and by lot, never by what happened next.
    """
    rng, shape = group.spare_rng, (len(_ROUND_STEPS), len(group.patients))
    sampled = rng.random(shape) < _SAMPLED_SHARE
    noise = assay_noise((len(SIGNAL_UNITS), *shape, len(HORIZONS_H)), rng)
    situation = _situations(group)
    present = HOURS[_ROUND_STEPS, None] < group.patients.stay_h
    rows, rounds = np.nonzero((sampled & present & (situation >= 0)).T)
    steps = _ROUND_STEPS[rounds]
    moments = pl.DataFrame(
        {
            "patient_id": group.ids.gather(rows),
            "at_h": HOURS[steps],
            "situation": pl.Series(_SITUATIONS).gather(situation[rounds, rows]),
            "hidden": group.illness.hidden[steps, rows].round(3),
        }
    )
    true = group.what_if(
        rows.repeat(len(PLANS)),
        HOURS[steps].repeat(len(PLANS)),
        list(PLANS.values()) * len(rows),
        np.array(HORIZONS_H, float),
    ).reshape(len(SIGNAL_UNITS), -1)
    # The plans share their noise, as one patient's tube would.
    shared = noise[:, rounds, rows].repeat(len(PLANS), axis=1).reshape(true.shape)
    table = moments
    for name, values in {"plan": PLANS, "horizon_h": HORIZONS_H, "signal": SIGNAL_UNITS}.items():
        table = table.join(
            pl.DataFrame({name: list(values)}), how="cross", maintain_order="left_right"
        )
    return table.with_columns(
        true=true.T.ravel().round(3), measured=assay(true, shared, group.settings).T.ravel()
    )


def _situations(group: Group) -> np.ndarray:
    """Indices into `_SITUATIONS`, or -1 where there is no question: (n_rounds, n_patients)."""
    in_session, on_crrt = (group.given[_ROUND_STEPS - 1] > 0).swapaxes(0, 1)
    ever_treated = group.given.sum(axis=1).cumsum(axis=0)[_ROUND_STEPS - 1] > 0
    sick = (group.charted_creatinine[_ROUND_STEPS] >= _SICK_MG_DL) & ~in_session
    return np.select([on_crrt, sick & ~ever_treated & ~group.patients.esrd, sick], [0, 1, 2], -1)

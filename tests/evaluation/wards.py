"""Cohorts to evaluate on."""

import numpy as np

from renalcast.clinical.history import History, Patient, Series
from renalcast.cohorts.read import read_cohort
from renalcast.cohorts.simulator.settings import Settings
from renalcast.cohorts.simulator.ward import simulate
from renalcast.cohorts.stay import Stay
from tests.builders import KIDNEY


def simulated(folder, *, counterfactuals=False, **settings):
    simulate(Settings(**settings), counterfactuals=counterfactuals).write(folder)
    return read_cohort(folder, KIDNEY)


def stay_of(creatinine, treatments=(), **other_series):
    """`creatinine` maps hours to results."""
    series = Series(*(np.array(list(part), float) for part in (creatinine, creatinine.values())))
    history = History(Patient(70, "female"), {"creatinine": series, **other_series}, treatments)
    return Stay("stay", "person", history)

"""Small models and records for testing the engine against independent oracles."""

import numpy as np
import torch

from renalcast.cgp.building import build_prior
from renalcast.cgp.dosing import Dosing, Run
from renalcast.cgp.layout import Layout
from renalcast.cgp.parameters import Parameters
from renalcast.cgp.posterior import Inference
from renalcast.cgp.sampling import Sampler
from renalcast.cgp.spec import ModelSpec
from renalcast.cgp.traces import Trace


def prior_of(spec, window_h=96.0, kinds=("session",)):
    spec = ModelSpec.model_validate(spec)
    with torch.no_grad():
        return build_prior(Layout(spec, kinds, window_h), Parameters(spec).values())


def dosing(*runs):
    """Runs of one kind, as (start, end, dose)."""
    return Dosing.from_runs([Run(0, *run) for run in runs], 1, one_at_a_time=True)


def trace(hours, values, runs=(), signals=None):
    count = len(hours)
    return Trace(
        known_h=np.array(hours, dtype=float),
        hours=np.array(hours, dtype=float),
        signals=np.zeros(count, int) if signals is None else np.array(signals),
        values=np.array(values, dtype=float),
        noise_scales=np.ones(count),
        trusted=np.zeros(count, bool),
        dosing=dosing(*runs),
        covariates=np.zeros(0),
        admitted_h=-np.inf,
    )


def inference_of(prior, trace):
    return Inference(prior.frozen(), trace)


def paths_of(prior, trace):
    return Sampler(prior).draw(trace, range(len(prior.layout.signals)))

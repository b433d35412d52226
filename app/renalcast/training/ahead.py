"""Scoring forecasts several results ahead, without letting the doctors' policy in.

The likelihood alone fits the next few hours, and leaves the bands of the next few days too
narrow. But the patients who stay untreated for days are those who improved. So a forecast is
scored only until treatment changes, and each result is weighted by the inverse of the chance
that the doctors would have let it run that long (Robins and Finkelstein, 2000). No weight can
stand in for patients who were always treated, so this is for cohorts where treatment is rare.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from renalcast.cgp.conditioning import LOG_SQRT_2PI
from renalcast.cgp.layout import Floats
from renalcast.cgp.prior import Prior
from renalcast.cgp.traces import Trace
from renalcast.checkpoints.recipe import Recipe
from renalcast.clinical.history import Flags
from renalcast.cohorts.stay import Stay
from renalcast.cohorts.usable import trusted_until_h
from renalcast.policy.model import Policy
from renalcast.training.batches import Batch, in_chunks, padded
from renalcast.training.objective import signal_weights
from renalcast.training.windows import Windows

MAX_WEIGHT = 10.0
# The least log density of one result, so that a stray one has a bounded pull.
LOG_DENSITY_FLOOR = -8.0
# Under a log link, an error counts by the level to this power: nearly as in the signal's unit.
LEVEL_POWER = 0.7


@dataclass(frozen=True, slots=True)
class Origin:
    """A record that runs on past `hour`, from which a forecast is made."""

    trace: Trace
    hour: float
    # For each row: zero where it is not scored.
    weights: Floats
    # The size of an error of the main signal, per unit of the link's scale.
    scale: float


class Origins:
    """Results of the main signal to forecast from, each as likely as any other of its cohort."""

    def __init__(self, windows: Windows, policy: Policy) -> None:
        self.windows, self.policy, self.recipe = windows, policy, windows.recipe
        sources = np.array([place.source for place in windows.places], dtype=int)
        counts = np.array([place.results for place in windows.places])
        self.chances = counts * np.bincount(sources, counts)[sources] ** -0.5

    def draw(self, size: int, generator: np.random.Generator) -> list[tuple[int, int]]:
        """Windows, each with how many results before its end the origin lies."""
        if not self.windows:
            return []
        windows = generator.choice(len(self.windows), size, p=self.chances / self.chances.sum())
        return [(w, int(generator.integers(self.windows.places[w].results))) for w in windows]

    def origins(self, drawn: Sequence[tuple[int, int]]) -> list[Origin]:
        """Those of `drawn` that have something to score."""
        found = (self._origin(window, back) for window, back in drawn)
        return [origin for origin in found if origin and origin.weights.any()]

    def _origin(self, window: int, back: int) -> Origin | None:
        stay, layout, ahead = (
            self.windows.stay(window),
            self.windows.layout,
            self.recipe.training.ahead,
        )
        assert ahead is not None
        name = self.recipe.vocabulary.main_signal
        main = stay.history.series[name].between(-math.inf, self.windows.places[window].end_h)
        origin_h = float(main.hours[-1 - back])
        last_h = min(
            origin_h + ahead.hours[1],
            max(series.hours[-1] for series in stay.history.series.values()),
            trusted_until_h(stay, self.recipe),
            self._next_change_h(stay, origin_h),
        )
        if last_h < origin_h + ahead.hours[0]:
            return None
        # A whole number of cells, so that the past is cut as a request at the origin would cut it.
        cell_h = layout.spec.cell_hours
        end_h = origin_h + cell_h * math.ceil((last_h - origin_h) / cell_h)
        hour = origin_h - end_h
        trace = self.windows.encoded(stay, end_h, hour)
        scored = (trace.hours >= hour + ahead.hours[0]) & (trace.known_h <= last_h - end_h)
        weights = scored.astype(np.float64)
        if stay.untimed_dialysis is not None:
            trail = self.policy.along(stay.history, origin_h, last_h)
            unchanged = trail.chance_of_no_change(origin_h, trace.known_h + end_h)
            weights /= unchanged.clip(1 / MAX_WEIGHT, 1)
        signal = layout.spec.signals[name]
        level = main.values[-1 - back] + signal.shift
        return Origin(trace, hour, weights, level**LEVEL_POWER if signal.link == "log" else 1.0)

    def _next_change_h(self, stay: Stay, origin_h: float) -> float:
        """A session that ends is no change: its length was set when it began."""
        kinds, runs = self.recipe.vocabulary.treatments, stay.history.treatments
        stops_h = [run.end_h for run in runs if kinds[run.kind].continuous]
        changes_h = [*stops_h, *(run.start_h for run in runs)]
        return min((hour for hour in changes_h if hour > origin_h), default=math.inf)


def forecast_score(prior: Prior, origins: Sequence[Origin], recipe: Recipe) -> Tensor:
    """Every signal's log density, less the main signal's CRPS, summed over the scored rows."""
    ahead, like = recipe.training.ahead, prior.noise_variance
    assert ahead is not None
    main = prior.layout.signals.index(recipe.vocabulary.main_signal)
    total: Tensor = like.new_zeros(())
    for chunk in in_chunks(origins, lambda origin: origin.trace, prior.layout):
        batch = Batch([origin.trace for origin in chunk], prior.layout, like.device)
        n_rows = batch.rows.hours.shape[1]
        weights = batch.tensor(padded([origin.weights for origin in chunk], n_rows))
        known = padded([origin.trace.known_h <= origin.hour for origin in chunk], n_rows)
        log_shares, errors, variances = predict(prior, batch, known)

        patient, row = torch.nonzero(weights, as_tuple=True)
        log_shares = log_shares[:, patient]
        errors, variances = errors[:, patient, row], variances[:, patient, row]
        by_class = -0.5 * (errors.square() / variances + variances.log()) - LOG_SQRT_2PI
        floor = like.new_tensor(LOG_DENSITY_FLOOR)
        log_density = (log_shares + by_class).logsumexp(0).logaddexp(floor)
        signals = batch.rows.signals[patient, row]
        scales = like.new_tensor([origin.scale for origin in chunk])[patient] * (signals == main)
        crps = mixture_crps(log_shares.exp(), errors, variances) * scales
        scores = log_density * signal_weights(prior, recipe)[signals] - ahead.crps_weight * crps
        total = total + (scores * weights[patient, row]).sum()
    return total


def predict(prior: Prior, batch: Batch, known: Flags) -> tuple[Tensor, Tensor, Tensor]:
    """Given the `known` rows alone: log class weights (C, B), and each later row's error and
    variance (C, B, n). Rows are in time order, so the Cholesky factor holds both.
    """
    conditioning, found = batch.linearised(prior, known)
    past = batch.tensor(known)
    unseen = found.factor * ~past[:, None]
    errors, variances = (unseen * found.surprises[:, :, None]).sum(-1), unseen.square().sum(-1)

    patients, last = torch.arange(len(past)), past.sum(1) - 1
    evidence = (conditioning.evidence_weights * found.log_densities * past).sum(-1)
    log_prior = prior.class_log_prior(batch.rows.features[patients, last])
    log_shares = log_prior + evidence / conditioning.freshness[patients, last]
    return log_shares.log_softmax(0), errors, variances


def mixture_crps(shares: Tensor, errors: Tensor, variances: Tensor) -> Tensor:
    """E|X − y| − ½ E|X − X'| for a mixture of normals. Each argument: (C, rows)."""
    apart = _mean_absolute(errors - errors[:, None], variances + variances[:, None])
    return (shares * (_mean_absolute(errors, variances) - 0.5 * (shares * apart).sum(1))).sum(0)


def _mean_absolute(mean: Tensor, variance: Tensor) -> Tensor:
    scale = (2 * variance).sqrt()
    z = mean / scale
    return scale / math.sqrt(math.pi) * (-z.square()).exp() + mean * z.erf()

"""Fitting the policy by ridge regression, in one pass over the stays and bounded memory."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from renalcast.clinical.history import Floats, History, Patient
from renalcast.policy.chart import as_judged, on_link_scale
from renalcast.policy.experience import Experience
from renalcast.policy.model import Policy, Process

# Spans kept from treated stays, and as many from the others. They are weighted to stand for all.
SPANS_KEPT = 60_000
# Spans that end in a start or a stop are thinned apart, as they hold most of the information.
EVENTS_KEPT = 200_000
# Before any data: one event in about 8,000 hours, give or take a great deal, whatever the chart.
PRIOR_LOG_HAZARD, CONSTANT_SD, COEFFICIENT_SD = -9.0, 6.0, 1.0
MAX_NEWTON_STEPS = 40


class Record(NamedTuple):
    history: History
    # The record is trusted, and the patient known to be present, until this hour.
    last_h: float
    # False for a source that never records treatment. It teaches only when results are taken.
    records_treatment: bool


class Spans(NamedTuple):
    features: NDArray[np.float32]  # (F, n)
    events: NDArray[np.bool_]  # (terms, n)
    exposures: NDArray[np.float32]  # (terms, n)
    weights: Floats  # (n,)


def blank_policy(process: Process, histories: Iterable[History]) -> Policy:
    """The prior, with each signal standardised as in these histories."""
    layout = process.layout
    values: list[list[Floats]] = [[] for _ in layout.signals]
    for history in histories:
        for signal, name in enumerate(layout.signals):
            if series := history.series.get(name):
                values[signal].append(on_link_scale(as_judged(series), signal, layout))
    pooled = [np.concatenate(own) if own else np.zeros(1) for own in values]
    centres = np.array([own.mean() for own in pooled])
    spreads = np.array([own.std() if own.std() > 1e-6 else 1.0 for own in pooled])
    policy = Policy(process, centres, spreads, np.empty(0))
    n_features = len(policy.features(process.chart(History(Patient(), {}), np.zeros(1))))
    coefficients = np.zeros((process.n_terms, n_features))
    coefficients[:, 0] = PRIOR_LOG_HAZARD
    return replace(policy, coefficients=coefficients)


def fit_policy(
    prior: Policy, records: Iterable[Record], n_stays: int, n_treated: int, seed: int
) -> tuple[Policy, Experience]:
    """Coefficients shrink towards the prior's, so a term with no new data stays as it was."""
    experience = Experience.none(prior.process)
    quotas = SPANS_KEPT / max(n_stays - n_treated, 1), SPANS_KEPT / max(n_treated, 1)
    generator = np.random.default_rng(seed)

    def sampled() -> Iterator[Spans]:
        for record in records:
            if record.records_treatment:
                experience.add(prior, record.history, record.last_h)
            yield _sample(prior, record, quotas[bool(record.history.treatments)], generator)

    spans = Spans(*(np.concatenate(parts, axis=-1) for parts in zip(*sampled(), strict=True)))
    is_chance = np.zeros(prior.process.n_terms, bool)
    prior.process.terms(is_chance).dose[:] = True
    coefficients = [
        _regress(spans, term, centre, bool(is_chance[term]))
        for term, centre in enumerate(prior.coefficients)
    ]
    return replace(prior, coefficients=np.array(coefficients)), experience


def _sample(policy: Policy, record: Record, quota: float, generator: np.random.Generator) -> Spans:
    process = policy.process
    first_h = float(record.history.series[process.vocabulary.main_signal].hours[0])
    rows = process.rows(record.history, first_h, record.last_h)
    of_treatment = slice(3 * len(process.layout.kinds))
    rows.exposures[of_treatment] *= record.records_treatment
    acted = rows.events[of_treatment].any(0)
    chances = np.where(
        acted,
        quota * EVENTS_KEPT / SPANS_KEPT / max(acted.sum(), 1),
        quota / max(acted.size, 1),
    ).clip(max=1)
    kept = generator.random(len(chances)) < chances
    return Spans(
        policy.features(rows.chart)[:, kept].astype(np.float32),
        rows.events[:, kept],
        rows.exposures[:, kept].astype(np.float32),
        1 / chances[kept],
    )


def _regress(spans: Spans, term: int, centre: Floats, is_chance: bool) -> Floats:
    """Poisson regression, or logistic for a chance, by Newton's method with step halving."""
    at_risk = spans.exposures[term] > 0
    if not at_risk.any():
        return centre
    features, events = spans.features[:, at_risk].astype(float), spans.events[term, at_risk]
    weights, exposures = spans.weights[at_risk], spans.exposures[term, at_risk]
    precisions = np.full(len(centre), COEFFICIENT_SD**-2)
    precisions[0] = CONSTANT_SD**-2

    def loss(coefficients: Floats) -> float:
        scores = coefficients @ features
        total = np.logaddexp(0, scores) if is_chance else exposures * np.exp(scores.clip(max=50))
        penalty = precisions @ (coefficients - centre) ** 2 / 2
        return float(weights @ (total - events * scores) + penalty)

    coefficients = centre.copy()
    expected = weights @ (exposures * np.exp((centre @ features).clip(max=50)))
    coefficients[0] += np.log((weights @ events + 0.5) / (expected + 0.5))
    for _ in range(MAX_NEWTON_STEPS):
        scores = coefficients @ features
        means = expit(scores) if is_chance else exposures * np.exp(scores.clip(max=50))
        gradient = features @ (weights * (means - events)) + precisions * (coefficients - centre)
        scaled = features * np.sqrt(weights * (means * (1 - means) if is_chance else means))
        step = np.linalg.solve(scaled @ scaled.T + np.diag(precisions), gradient)
        if gradient @ step < 1e-2:
            break
        before = loss(coefficients)
        while loss(coefficients - step) > before and np.abs(step).max() > 1e-9:
            step /= 2
        coefficients -= step
    return coefficients

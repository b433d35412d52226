"""Fitting the policy by ridge regression, in one pass over the stays and bounded memory."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from renalcast.clinical.history import Floats, History
from renalcast.policy.chart import n_features_of_treatment
from renalcast.policy.experience import Experience
from renalcast.policy.model import MAX_LOG_HAZARD, Policy, Process

# Spans kept from treated stays, and as many from the others. They are weighted to stand for all.
SPANS_KEPT = 60_000
# Spans that end in a start or a stop are thinned apart, as they hold most of the information.
EVENTS_KEPT = 200_000
# Before any data: one event in about 8,000 hours, give or take a great deal, whatever the chart.
PRIOR_LOG_HAZARD, CONSTANT_SD = -9.0, 6.0
# Prior widths: for features of results, for how one kind's start differs in those from the other
# kinds', and for features of the treatment so far.
COEFFICIENT_SD, KIND_SD, TREATMENT_SD = 0.5, 0.15, 1.5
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


def blank_policy(process: Process, histories: Sequence[History]) -> Policy:
    """The prior, with each signal standardised as it stood at these histories' main results."""
    name = process.vocabulary.main_signal
    latest = [process.chart(history, history.series[name].hours).latest for history in histories]
    values = np.ma.masked_invalid(np.concatenate(latest, axis=1))
    centres, spreads = values.mean(1).filled(0.0), values.std(1).filled(0.0)
    spreads[spreads < 1e-6] = 1.0
    scores = (values - centres[:, None]) / spreads[:, None]
    correlations = (scores * scores[process.main]).mean(1).filled(0.0).clip(-1, 1)
    policy = Policy(process, centres, spreads, np.empty(0), correlations)
    n_features = len(policy.features(process.chart(histories[0], np.zeros(1))))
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
    return replace(prior, coefficients=_fit_terms(prior, spans)), experience


def _fit_terms(prior: Policy, spans: Spans) -> Floats:
    process, coefficients = prior.process, prior.coefficients.copy()
    terms = process.terms(np.arange(process.n_terms))
    loose = np.full(coefficients.shape[1], COEFFICIENT_SD)
    loose[0], loose[-n_features_of_treatment(len(terms.start)) :] = CONSTANT_SD, TREATMENT_SD
    tight = np.where(loose == COEFFICIENT_SD, KIND_SD, loose)

    # Starts are few, and much the same chart leads to each kind: they are fitted together first.
    starts = slice(len(terms.start))
    hazards = np.exp((coefficients[starts] @ spans.features).clip(max=MAX_LOG_HAZARD))
    expected = (hazards * spans.exposures[starts]).sum(0)
    pooled = _regress(spans, spans.events[starts].sum(0), expected, 0 * loose, loose)
    coefficients[starts] += pooled
    for term, centre in enumerate(coefficients):
        events, exposures = spans.events[term], spans.exposures[term]
        sds = tight if term in terms.start else loose
        centre[:] = _regress(spans, events, exposures, centre, sds, is_chance=term in terms.dose)
    return coefficients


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


def _regress(
    spans: Spans,
    events: NDArray[Any],
    exposures: NDArray[Any],
    centre: Floats,
    sds: Floats,
    *,
    is_chance: bool = False,
) -> Floats:
    """Poisson regression, or logistic for a chance, by Newton's method with step halving."""
    at_risk = exposures > 0
    if not at_risk.any():
        return centre
    features, weights = spans.features[:, at_risk].astype(float), spans.weights[at_risk]
    events, exposures, precisions = events[at_risk], exposures[at_risk], sds**-2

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

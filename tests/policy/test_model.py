from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from renalcast.checkpoints.store import checkpoint_from_weights
from renalcast.clinical.history import History, Patient, Series, Treatment
from renalcast.cohorts.stay import Stay
from renalcast.policy import fitting
from tests.policy.wards import taught, ward_model, ward_stays


def dosed_stays(count=400):
    """Results come at 0.5 an hour, and each is followed by a dose with chance expit(-result)."""
    generator, stays = np.random.default_rng(0), []
    for number in range(count):
        hours = generator.exponential(2.0, 15).cumsum()
        values = generator.standard_normal(15)
        doses = (Treatment("dose", h, h) for h in hours[generator.random(15) < expit(-values)])
        history = History(Patient(), {"severity": Series(hours, values)}, tuple(doses), 0.0)
        stays.append(Stay(str(number), str(number), history))
    return stays


def trail_of(policy, stay):
    last_h = max(series.hours[-1] for series in stay.history.series.values())
    return policy.along(stay.history, stay.history.series["creatinine"].hours[0], last_h)


@pytest.mark.parametrize("spans_kept", [60_000, 4_000])
def test_known_hazards_are_recovered_from_all_spans_or_a_sample(monkeypatch, spans_kept):
    monkeypatch.setattr(fitting, "SPANS_KEPT", spans_kept)
    stays = dosed_stays()
    policy = taught(stays, "schulam").policy
    errors, measuring, unprompted = [], [], []
    for stay in stays[:60]:
        series = stay.history.series["severity"]
        trail = policy.along(stay.history, series.hours[0], series.hours[-1])
        lengths_h = trail.ends_h - trail.starts_h
        at_results = lengths_h == 0
        errors.extend(trail.expected.dose[0, at_results] - expit(-series.values))
        measuring.extend(trail.expected.measure[0, ~at_results] / lengths_h[~at_results])
        unprompted.append(trail.expected.start.sum())
    assert np.abs(errors).mean() < 0.04
    assert np.median(measuring) == pytest.approx(0.5, rel=0.1)
    assert np.mean(unprompted) < 0.01


def test_the_chance_of_no_change_is_the_product_over_each_decision():
    stays = dosed_stays(60)
    policy, history = taught(stays, "schulam").policy, stays[0].history
    hours = history.series["severity"].hours
    chances = policy.rates(policy.process.chart(history, hours)).dose[0]
    trail, first_h, last_h = policy.along(history, hours[0], hours[-1]), hours[2:4].mean(), hours[9]
    until_h = np.array([last_h + 1e-6])
    assert trail.chance_of_no_change(first_h, until_h)[0] == pytest.approx(
        np.prod(1 - chances[3:10]), rel=0.01
    )


def test_on_fresh_stays_as_many_events_happen_as_are_expected():
    trails = [trail_of(ward_model().policy, stay) for stay in ward_stays(seed=1)]
    for term in ("start", "stop", "measure"):
        expected = sum(getattr(trail.expected, term).sum() for trail in trails)
        happened = sum(getattr(trail.happened, term).sum() for trail in trails)
        assert expected == pytest.approx(happened, rel=0.2), term


def test_hazards_never_read_the_future():
    policy = ward_model().policy
    history = next(stay.history for stay in ward_stays() if len(stay.history.treatments) > 3)
    hour = history.treatments[2].start_h + 1
    whole = policy.rates(policy.process.chart(history, np.array([hour])))
    so_far = policy.rates(policy.process.chart(history.as_of(hour), np.zeros(1)))
    np.testing.assert_allclose(np.concatenate(whole), np.concatenate(so_far))


def test_a_source_without_treatment_records_does_not_teach_that_nobody_is_treated():
    silent = [
        replace(stay, history=replace(stay.history, treatments=()), untimed_dialysis=None)
        for stay in dosed_stays(200)
    ]
    stays = dosed_stays(200)
    alone, mixed = taught(stays, "schulam"), taught(stays + silent, "schulam")
    np.testing.assert_allclose(
        *(model.policy.process.terms(model.policy.coefficients).dose for model in (alone, mixed)),
        atol=1e-3,
    )
    assert mixed.experience.stays.tolist() == alone.experience.stays.tolist()


def test_adapting_keeps_the_parents_experience_and_what_the_new_data_cannot_teach():
    parent = ward_model()
    quiet = [stay for stay in ward_stays(seed=1) if not stay.history.treatments][:20]
    child = taught(quiet, parent=parent)
    assert child.experience.stays[0] == parent.experience.stays[0] + 20
    assert child.experience.treated_stays == parent.experience.treated_stays
    terms = parent.policy.process.terms
    assert (terms(child.policy.coefficients).stop == terms(parent.policy.coefficients).stop).all()


def test_the_policy_is_kept_in_the_weights():
    model = ward_model()
    loaded = checkpoint_from_weights(model.weights)
    assert (loaded.policy.coefficients == model.policy.coefficients).all()
    assert loaded.experience.treated_stays == sum(bool(s.history.treatments) for s in ward_stays())

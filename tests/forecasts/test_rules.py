import numpy as np
import pytest
import torch
from scipy.special import ndtri

from renalcast.checkpoints.checkpoint import Checkpoint
from renalcast.errors import InvalidRequest
from renalcast.forecasts.encoding import encode
from renalcast.forecasts.rollout import Rollout
from renalcast.policy.follower import keyed_uniforms
from tests.builders import KIDNEY, STOP, at, body, case_of, on_crrt, results, treatment, typical
from tests.policy.wards import ask, untrained

IHD, CRRT = {"kind": "ihd", "duration_hours": 4}, {"kind": "crrt", "duration_hours": None}
ALWAYS, NEVER = 0.09, 49


def rule(above, then=IHD, signal="creatinine", every=12, **more):
    condition = {"signal": signal, "above": above, "unit": KIDNEY.signals[signal].unit}
    return {"every_hours": every, "if": condition, "then": then, **more}


def ruled(*rules, treatments=(), name="rule"):
    return {"name": name, "treatments": list(treatments), "rules": list(rules)}


def sessions(start, every):
    return {**IHD, "start_hours": start, "repeat_every_hours": every}


def assert_same_forecast(first, second):
    for name, curve in first["signals"].items():
        np.testing.assert_allclose(curve["mean"], second["signals"][name]["mean"], atol=1e-3)
        np.testing.assert_allclose(
            curve["bands"][-1]["upper"], second["signals"][name]["bands"][-1]["upper"], atol=1e-3
        )
    assert first["dangers"] == second["dangers"]


@pytest.mark.parametrize(
    ("plan", "fixed"),
    [
        (ruled(rule(NEVER)), []),
        (ruled(rule(ALWAYS)), [sessions(12, 12)]),
        (ruled(rule(ALWAYS), rule(1.1, signal="bun")), [sessions(12, 12)]),
        (ruled(rule(ALWAYS, every=7.3, first_check_hours=0.1)), [sessions(0.1, 7.3)]),
        (ruled(rule(ALWAYS, first_check_hours=0, min_gap_hours=24)), [sessions(0, 24)]),
        (ruled(rule(ALWAYS, CRRT)), [{**CRRT, "start_hours": 12}]),
        (ruled(rule(ALWAYS, {**CRRT, "duration_hours": 20})), [{**CRRT, "start_hours": 12}]),
        (ruled(rule(ALWAYS, "stop"), treatments=[CRRT]), [{**CRRT, "duration_hours": 12}]),
        (ruled(rule(ALWAYS, "stop"), treatments=[sessions(0, 24)]), [IHD]),
        (ruled(rule(ALWAYS, CRRT), rule(ALWAYS, "stop")), [{**CRRT, "start_hours": 12}]),
        (ruled(rule(ALWAYS, every=24), treatments=[CRRT]), [CRRT, sessions(24, 24)]),
        (
            ruled(rule(ALWAYS, {**CRRT, "effluent_ml_kg_h": 40}, every=100, first_check_hours=1),
                  treatments=[sessions(6, 24)]),
            [{**CRRT, "start_hours": 1, "effluent_ml_kg_h": 40}, sessions(6, 24)],
        ),
    ],
)  # fmt: skip
def test_a_rule_that_ignores_the_data_matches_the_fixed_plan(plan, fixed):
    plans = [plan, {"name": "fixed", "treatments": fixed}]
    answer = ask(untrained(), on_crrt(plans=plans, signals=["creatinine", "potassium"]))
    assert_same_forecast(*answer["plans"])


def test_doses_by_rule_match_fixed_doses_and_one_before_as_of_still_acts():
    blank = untrained("schulam")
    values = {**blank.parameter_sets["outcome"], "traits.dose_effect.mean": torch.ones(1).double()}
    model = Checkpoint(blank.manifest, {"outcome": values})
    always = {"every_hours": 3, "if": {"signal": "severity", "above": -99, "unit": "1"}}
    plans = [
        ruled({**always, "then": {"kind": "dose"}}, {**always, "every_hours": 0.5, "then": "stop"}),
        {"treatments": [{"kind": "dose", "start_hours": 3, "repeat_every_hours": 3}]},
        STOP,
    ]
    request = body(
        results([0.3, 0.2], "severity", every=2, last=-1, unit="1"),
        [treatment("dose", -0.5, -0.5)],
        patient={"admitted_at": at(-6)},
        plans=plans,
        horizon_hours=10,
    )
    answer = ask(model, request)
    assert_same_forecast(*answer["plans"][:2])
    assert answer["contrasts"][1]["signals"]["severity"]["mean"][1:6] == [0, 0, 0, -1, -1]
    assert answer["plans"][0]["treatment"]["expected_hours"][-1] == 5


def test_results_along_the_way_are_those_of_the_finished_dosing():
    sampler, history = untrained().sampler, case_of(typical()).history
    layout = sampler.prior.layout
    trace = encode(history, KIDNEY, layout).trace
    paths = sampler.draw(trace, range(len(layout.signals)))
    hours = np.arange(0.0, 50, 2.5)
    rollout = Rollout(paths, history, KIDNEY, hours, dict.fromkeys(layout.signals, hours))
    order = case_of(body(plans=[{"treatments": [{**IHD, "duration_hours": 5}]}])).plans[0]
    seen = []
    for hour in rollout:
        if hour in hours:
            seen.append([rollout.result(name) for name in layout.signals])
            rollout.start(order.treatments[0], seen[-1][0] > 4)
    dosing = rollout.given().dosing
    assert dosing.rates[-6:].std(-1).max() > 0.1
    for signal, name in enumerate(layout.signals):
        uniforms = np.stack([keyed_uniforms(signal, hour, paths.count) for hour in hours])
        reading = paths.at(signal, hours, ndtri(uniforms))
        expected = reading.under(dosing).measured().clip(*KIDNEY.signals[name].plausible)
        np.testing.assert_allclose(np.array(seen)[:, signal], expected, rtol=1e-3, atol=1e-2)


def test_the_first_check_treats_as_many_as_would_have_a_result_over_the_level():
    level = ask(untrained(), body(plans=[STOP]))["plans"][0]["signals"]["creatinine"]["median"][12]
    threshold = {"signal": "creatinine", "above": level + 0.2, "unit": "mg/dL"}
    request = body(plans=[STOP, ruled(rule(level + 0.2))], thresholds=[threshold])
    untreated, plan = ask(untrained(), request)["plans"]
    chance = untreated["signals"]["creatinine"]["exceedance"][0]["probability"][12]
    by_then, hours = plan["treatment"]["by_then"], plan["treatment"]["expected_hours"]
    assert 0.1 < chance < 0.5
    assert by_then[11] == 0
    assert by_then[12] == pytest.approx(chance, abs=0.05)
    assert hours[20] == pytest.approx(4 * by_then[12], abs=0.001)
    assert by_then == sorted(by_then)
    assert "treatment" not in untreated


def test_a_gap_counts_from_the_last_session_whoever_ordered_it():
    rules = [rule(ALWAYS, min_gap_hours=24), rule(1.1, signal="bun", every=6, min_gap_hours=24)]
    request = body(treatments=[treatment("ihd", -6, -2)], plans=[ruled(*rules)])
    hours = ask(untrained(), request)["plans"][0]["treatment"]["expected_hours"]
    assert (hours[18], hours[42], hours[46]) == (0, 4, 8)


def test_numbers_do_not_depend_on_the_other_plans_or_hours():
    plan = ruled(rule(6), rule(5.5, signal="potassium", every=5))
    other = ruled(rule(5, every=3.5), name="other")
    alone = ask(untrained(), body(plans=[plan], at_hours=[36, 24]))["plans"][0]
    among = ask(untrained(), body(plans=[other, plan], signals=["bun", "creatinine"]))["plans"][1]
    for part in ("by_then", "expected_hours"):
        assert alone["treatment"][part] == [among["treatment"][part][h] for h in (36, 24)]
    medians = among["signals"]["creatinine"]["median"]
    assert alone["signals"]["creatinine"]["median"] == pytest.approx(
        [medians[36], medians[24]], abs=1e-3
    )


def test_a_plan_that_changes_too_often_is_refused():
    rules = [rule(6, every=0.5, first_check_hours=n / 17) for n in range(8)]
    with pytest.raises(InvalidRequest, match=r"plans\[1\].*check less often"):
        ask(untrained(), body(plans=[STOP, ruled(*rules)], horizon_hours=168))

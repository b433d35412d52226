import numpy as np
import polars as pl
import pytest
from scipy.integrate import solve_ivp

from renalcast.clinical.history import Treatment
from renalcast.cohorts.counterfactuals import PLANS, read_counterfactuals
from renalcast.cohorts.read import read_cohort
from renalcast.cohorts.simulator.clock import HOURS, STEP_H
from renalcast.cohorts.simulator.group import Group
from renalcast.cohorts.simulator.physiology import Bodies
from renalcast.cohorts.simulator.settings import Settings
from renalcast.cohorts.simulator.ward import WhatIf, read_settings, simulate, truth
from tests.builders import KIDNEY

SETTINGS = Settings(stays=200, seed=3)


def varied(**changes):
    return simulate(SETTINGS.model_copy(update=changes), counterfactuals=False).tables


@pytest.fixture(scope="module")
def ward():
    return simulate(SETTINGS)


@pytest.fixture(scope="module")
def folder(ward, tmp_path_factory):
    path = tmp_path_factory.mktemp("ward")
    ward.write(path)
    return path


def creatinine_by_plan(ward, horizon_h):
    rows = ward.counterfactuals.filter(signal="creatinine", horizon_h=horizon_h)
    return rows.pivot("plan", index=["patient_id", "at_h"], values="true")


def test_the_written_ward_reads_whole(ward, folder):
    cohort = read_cohort(folder, KIDNEY)
    assert (len(cohort), cohort.tally.left_out) == (200, {})
    assert all(cohort.tally.kept[name] for name in (*KIDNEY.signals, "ihd", "sled", "crrt"))
    assert read_counterfactuals(folder).equals(ward.counterfactuals)
    assert read_settings(folder) == SETTINGS


def test_a_seed_repeats_byte_for_byte(folder, tmp_path):
    simulate(SETTINGS).write(tmp_path)
    for path in folder.iterdir():
        assert (tmp_path / path.name).read_bytes() == path.read_bytes()


def test_other_doctors_see_the_same_patients_until_they_act(ward):
    eager = varied(eagerness=5, confounding=1)
    assert eager.patients.equals(ward.tables.patients)
    treated = [tables.treatments["patient_id"].n_unique() for tables in (ward.tables, eager)]
    assert treated[1] > 1.2 * treated[0]
    runs = pl.concat([eager.treatments, ward.tables.treatments])
    firsts = runs.group_by("patient_id").agg(first_h=pl.col("start_h").min())

    def before_any_dialysis(tables):
        rows = tables.measurements.join(firsts, on="patient_id", how="left", maintain_order="left")
        return rows.filter(pl.col("time_h") < pl.col("first_h").fill_null(np.inf))

    assert len(before_any_dialysis(eager)) > 10_000
    assert before_any_dialysis(eager).equals(before_any_dialysis(ward.tables))


def test_doctors_treat_the_sickest(ward):
    early = ward.tables.measurements.filter(pl.col("time_h") < 72, signal="creatinine")
    peaks = early.group_by("patient_id").agg(pl.col("value").max())
    treated = peaks["patient_id"].is_in(ward.tables.treatments["patient_id"].implode())
    assert peaks.filter(treated)["value"].median() > 2 * peaks.filter(~treated)["value"].median()


def test_the_truth_under_the_treatment_given_is_what_was_measured(folder):
    histories = {stay.patient_id: stay.history for stay in read_cohort(folder, KIDNEY)}
    histories = {name: history for name, history in histories.items() if history.treatments}
    at_h, hours = 30.2, np.linspace(0, 168, 337)

    def given(history):
        return [
            Treatment(run.kind, run.start_h - at_h, run.end_h - at_h, run.intensity)
            for run in history.treatments
            if run.end_h > at_h
        ]

    questions = [WhatIf(name, at_h, given(history)) for name, history in histories.items()]
    errors = []
    paths = truth(SETTINGS, questions, hours)["creatinine"]
    for history, path in zip(histories.values(), paths, strict=True):
        measured = history.series["creatinine"].between(at_h, at_h + 168)
        errors += list(np.log(measured.values / np.interp(measured.hours - at_h, hours, path)))
    assert abs(np.median(errors)) < 0.005
    assert 0.03 < np.quantile(np.abs(errors), 0.9) < 0.08


def test_the_table_agrees_with_asking(ward):
    table = creatinine_by_plan(ward, 24).head(20)
    questions = [WhatIf(name, at_h, PLANS["crrt"]) for name, at_h in table[:, :2].rows()]
    asked = truth(SETTINGS, questions, [24])["creatinine"][:, 0]
    assert asked == pytest.approx(table["crrt"].to_list(), abs=1e-3)


def test_dialysis_lowers_creatinine(ward):
    table = creatinine_by_plan(ward, 12)
    assert (table["crrt"] < table["none"]).all()
    assert (table["ihd"] < table["none"]).all()


def test_failed_kidneys_follow_the_textbook(ward):
    ids = ward.tables.patients.filter("esrd")["patient_id"]
    hours = [0, 4, 5, 24]
    none, session = (
        truth(SETTINGS, [WhatIf(name, 60, PLANS[plan]) for name in ids], hours)["creatinine"]
        for plan in ("none", "ihd")
    )
    assert 1.0 < np.median(none[:, 3] - none[:, 0]) < 2.2
    assert 0.4 < np.median(1 - session[:, 1] / session[:, 0]) < 0.65
    assert np.median(session[:, 2] / session[:, 1]) > 1.1, "the rebound"


def test_the_two_pools_match_a_numerical_solver():
    group = Group(Settings(stays=1), 0)
    bodies = Bodies(group.patients, group.illness, np.array([0]))
    water_l, made, removal = group.patients.water_l[0], 4.0, 9.0
    plasma = cells = np.full((2, 1), 6.0)
    for _ in range(round(4 / STEP_H)):
        plasma, cells = bodies._two_pools(plasma, cells, water_l / 3, made, removal)

    def rates(_, pools):
        moved = 0.55 * water_l * (pools[1] - pools[0])
        return [(moved - removal * pools[0]) * 3 / water_l, (made - moved) * 1.5 / water_l]

    expected = solve_ivp(rates, (0, 4), [6.0, 6.0], rtol=1e-8).y[:, -1]
    assert [plasma[0, 0], cells[0, 0]] == pytest.approx(expected, rel=0.005)


def test_hidden_sickness_draws_treatment_only_when_it_confounds():
    def hidden_at_first_starts(strength):
        group = Group(Settings(stays=300, confounding=strength), 0)
        on = group.given.sum(axis=1) > 0
        rows = np.flatnonzero(on.any(axis=0) & ~group.patients.esrd)
        steps = on.argmax(axis=0)[rows]
        assert (HOURS[steps] > 0).all()
        return group.illness.hidden[steps, rows].mean()

    assert hidden_at_first_starts(1.5) > hidden_at_first_starts(0) + 0.5


def test_an_assay_shift_moves_creatinine_alone(ward):
    def on_admission(tables, signal):
        return tables.measurements.filter(pl.col("time_h") < 0.5, signal=signal)["value"]

    shifted = varied(assay_shift=0.3)
    ratio = on_admission(shifted, "creatinine") / on_admission(ward.tables, "creatinine")
    assert ratio.mean() == pytest.approx(1.3, abs=0.02)
    assert on_admission(shifted, "bun").equals(on_admission(ward.tables, "bun"))


def test_a_ward_may_hold_no_decision_and_no_dialysis(tmp_path):
    quiet = simulate(Settings(stays=1, seed=2))
    quiet.write(tmp_path)
    assert quiet.counterfactuals.is_empty()
    assert read_cohort(tmp_path, KIDNEY)[0].history.treatments == ()

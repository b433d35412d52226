"""What a clinician should know before reading the numbers. The codes are stable."""

from collections.abc import Iterator

from renalcast.clinical.kidneys import BICARBONATE, CREATININE, POTASSIUM, about_kidneys
from renalcast.forecasts.answer import Caution
from renalcast.forecasts.intake import Case, DisplayUnit
from renalcast.forecasts.wording import describe_fall, duration

STALE_KIDNEY_RESULT_H = 24.0
_HIGH_POTASSIUM_MMOL_L = 6.0
# Rare in mg/dL, and an ordinary result in µmol/L.
_DOUBTFUL_CREATININE_MG_DL = 25.0

Cautions = Iterator[tuple[str, str]]


def cautions(case: Case) -> list[Caution]:
    """The warnings for a case, the most urgent first."""
    checks = [_results, _treatments, _plans]
    if about_kidneys(case.vocabulary):
        checks = [_dangerous_results, _doubtful_record, *checks]
    return [{"code": code, "message": message} for check in checks for code, message in check(case)]


def _dangerous_results(case: Case) -> Cautions:
    potassium = case.latest_potassium
    if potassium and potassium.value >= _HIGH_POTASSIUM_MMOL_L:
        unit = case.display.get(POTASSIUM, DisplayUnit("mmol/L"))
        level = f"{unit.say(potassium.value)}, {_ago(potassium.hour)}"
        yield "high-potassium", f"The latest potassium is {level}. It needs attention of its own."
    if series := case.history.series.get(BICARBONATE):
        danger = case.vocabulary.signals[BICARBONATE].danger_below
        if danger is not None and series.values[-1] < danger:
            level = f"{case.display[BICARBONATE].say(series.values[-1])}, {_ago(series.hours[-1])}"
            yield "low-bicarbonate", f"The latest bicarbonate is {level}."


def _doubtful_record(case: Case) -> Cautions:
    if fall := case.unexplained_fall:
        meaning = (
            "Unrecorded dialysis is likely, so this is no sign that the kidneys work. Add the "
            "dialysis to the history; until then the forecast starts from the end of the fall."
            if fall.confirmed
            else "Either unrecorded dialysis was given or the last sample is faulty. Check the "
            "record, and repeat the test."
        )
        yield "unrecorded-dialysis", f"{describe_fall(fall, case.display[CREATININE])} {meaning}"
    history = case.history
    dialysed = case.data_used["treatments"] or history.treatments_known_since_h is not None
    if history.patient.esrd and not dialysed:
        message = "The patient has ESRD, but no recent dialysis is recorded. Add any there was."
        yield "esrd-without-dialysis", message
    recent = history.series[CREATININE].between(-case.vocabulary.window_hours, 0)
    if (recent.values >= _DOUBTFUL_CREATININE_MG_DL).any():
        yield "check-unit", "A creatinine of 25 mg/dL or more is rare. Check that it is not µmol/L."


def _results(case: Case) -> Cautions:
    vocabulary = case.vocabulary
    main = vocabulary.main_signal
    stale_h = vocabulary.max_result_age_hours / 2
    if about_kidneys(vocabulary):
        stale_h = STALE_KIDNEY_RESULT_H
    counts = case.data_used["results"]
    in_rules = (rule.condition.signal for plan in case.plans for rule in plan.rules)
    for name in dict.fromkeys((main, *case.signals, *in_rules)):
        if not counts.get(name):
            source = "its forecast rests on other signals and other patients"
            yield "no-result", f"There is no recent {name} result, so {source}."
        elif (age_h := case.data_used["last_results"][name]["age_hours"]) > stale_h:
            advice = "Much may have changed since; a new one would narrow the forecast."
            yield "stale-result", f"The latest {name} result is {duration(age_h)} old. {advice}"
    if counts[main] == 1:
        yield "single-result", f"The forecast rests on one {main} result, which shows no trend."
    for name in case.newest_left_out:
        yield "latest-result-left-out", f"The newest {name} entry was unusable; see ignored."


def _treatments(case: Case) -> Cautions:
    if case.stated_known_since_h is not None:
        yield (
            "untimed-treatment",
            f"Treatment was given at unknown times until {_ago(case.stated_known_since_h)}. "
            "Earlier results inform the baseline only, and a low level may be its doing.",
        )
    if not about_kidneys(case.vocabulary):
        return
    last_h = case.history.series[CREATININE].hours[-1]
    if any(last_h <= run.start_h < run.end_h for run in case.history.treatments):
        yield (
            "no-result-since-dialysis",
            "Dialysis began after the latest creatinine, so the starting level is an estimate.",
        )


def _plans(case: Case) -> Cautions:
    sessions = {run.kind: run for run in case.running}
    for name, run in sessions.items():
        kind = case.vocabulary.treatments[name]
        for plan in () if kind.continuous else case.plans:
            goes_on = any(each.kind == name and each.start_h == 0 for each in plan.treatments)
            if not goes_on and not plan.usual_care:
                yield (
                    "session-cut-short",
                    f'Plan "{plan.name}" ends the running session of {kind.label} now, after '
                    f"{duration(-run.start_h)}. To let it finish, add the rest of it at hour 0.",
                )
    conditions = (rule.condition for plan in case.plans for rule in plan.rules)
    for name in dict.fromkeys(
        each.signal
        for each in (*case.thresholds, *conditions)
        if each.level > case.vocabulary.signals[each.signal].plausible[1]
    ):
        yield "check-unit", f"A threshold on {name} is above any plausible result. Check its unit."


def _ago(hour: float) -> str:
    return f"{duration(-hour)} ago" if hour < -1 / 60 else "just now"

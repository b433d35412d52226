"""Today's kidneys in words: the stage, and the two questions asked at the bedside.

The sentences give numbers. They never rank plans, recommend one, or call a patient recovered.
"""

from collections.abc import Sequence
from dataclasses import replace

from renalcast.clinical.falls import Fall
from renalcast.clinical.kdigo import stage_aki
from renalcast.clinical.kidneys import CREATININE, URINE
from renalcast.forecasts.answer import (
    Assessment,
    Danger,
    Estimate,
    OwnResponse,
    Question,
)
from renalcast.forecasts.intake import Case, DisplayUnit
from renalcast.forecasts.outlook import Interval, KidneyOutlook
from renalcast.forecasts.wording import describe_fall, limit_in_words, percent

_NOT_ASSESSED = "Fluid, symptoms and drugs were not assessed."
_BENEFIT = "Will this patient benefit from dialysis?"
# The longest gap between thrice-weekly sessions.
_ON_DIALYSIS_H = 72.0
_SETTLED_RESULTS, _SETTLED_H = 4, 72.0
_ML_MIN = DisplayUnit("mL/min")


def assess(case: Case, outlook: KidneyOutlook) -> Assessment:
    assessment = _staged(case)
    unit = case.display[CREATININE]
    if fall := _unsettled_fall(case):
        # Every estimate would take the missing dialysis for the work of the kidneys.
        answer = (
            f"This cannot be judged. {describe_fall(fall, unit)} Until the record of dialysis is "
            f"checked, the level says little about the kidneys. {_NOT_ASSESSED}"
        )
        assessment["questions"] = _questions(case, answer, answer)
        return assessment
    if outlook.native_clearance_ml_min:
        assessment["native_clearance"] = _estimate(outlook.native_clearance_ml_min, _ML_MIN)
    daily = replace(unit, name=f"{unit.name} per day")
    assessment["rise_per_day"] = _estimate(outlook.rise_per_day, daily)
    assessment["own_response"] = [
        _own_response(kind, case.vocabulary.treatments[kind].label, ratio)
        for kind, ratio in outlook.own_response.items()
    ]
    assessment["questions"] = _questions(case, *_answers(case, outlook))
    return assessment


def _unsettled_fall(case: Case) -> Fall | None:
    """An unexplained fall, unless enough results have followed it to judge by those alone."""
    if (fall := case.unexplained_fall) is None:
        return None
    since = case.history.series[CREATININE].between(fall.end_h, 0)
    settled = len(since) >= _SETTLED_RESULTS and since.hours[-1] - fall.end_h >= _SETTLED_H
    return None if settled else fall


def _staged(case: Case) -> Assessment:
    unit = case.display[CREATININE]
    # Dialysis that is only suspected does not make stage 3, but it does rule out stage 0.
    history = replace(case.history, treatments_known_since_h=case.stated_known_since_h)
    staging = stage_aki(history, unit.say)
    if _unsettled_fall(case) and staging.stage == 0:
        reason = "Not assessable: unrecorded dialysis may have lowered the creatinine."
        staging = replace(staging, stage=None, reason=reason)
    if case.before_doubt:
        if_real = stage_aki(
            replace(history, series={**history.series, CREATININE: case.before_doubt})
        )
        if (if_real.stage or 0) > (staging.stage or 0):
            reason = f"{_doubt(case)} If it is real, this is stage {if_real.stage}."
            staging = replace(staging, stage=None, reason=reason)
    assessment: Assessment = {
        "aki_stage": staging.stage,
        "aki_reason": staging.reason,
        "baseline_creatinine": None,
    }
    if baseline := staging.baseline:
        value = round(baseline.mg_dl * unit.per_unit, 4)
        method = baseline.method
        assessment["baseline_creatinine"] = {"value": value, "unit": unit.name, "method": method}
    return assessment


def _on_dialysis(case: Case) -> bool:
    ends = [run.end_h for run in case.history.treatments] + [case.stated_known_since_h]
    return any(end_h is not None and end_h >= -_ON_DIALYSIS_H for end_h in ends)


def _questions(case: Case, without: str, benefit: str) -> list[Question]:
    situation = "if I stop dialysis" if _on_dialysis(case) else "without dialysis"
    return [
        {"question": f"Will this patient be all right {situation}?", "answer": without},
        {"question": _BENEFIT, "answer": benefit},
    ]


def _answers(case: Case, outlook: KidneyOutlook) -> tuple[str, str]:
    unit = case.display[CREATININE]
    clearance = outlook.native_clearance_ml_min
    trend = f"creatinine is expected to {_trend(outlook.rise_per_day, unit)}"
    lead = brief_lead = f"Without dialysis, {trend}"
    if clearance:
        lead = f"Native clearance is {_about(clearance, _ML_MIN)}. {lead}"
        brief_lead = f"Native clearance is about {_ML_MIN.say(clearance[0])}. {brief_lead}"
    _, lower, upper = outlook.rise_per_day
    without = [
        f"{lead} (90% band {_signed(lower, unit)} to {_signed(upper, unit)}), and at 48 h to be "
        f"{_about(outlook.untreated_48h, unit)}.",
        _chances(outlook.dangers_untreated),
        _doubt(case),
        _caveat(case),
        _NOT_ASSESSED,
    ]
    median, lower, upper = outlook.benefit_48h
    treated, untreated = unit.say(outlook.treated_48h[0]), unit.number(outlook.untreated_48h[0])
    benefit = [
        f"{brief_lead}. With {outlook.treated_plan}, it would be about "
        f"{treated} at 48 h against {untreated} without: "
        f"lower by {_about((-median, -upper, -lower), unit)}.",
        _chances(outlook.dangers_untreated, outlook.dangers_treated),
        _doubt(case),
        "Lower results need not mean a better outcome.",
        _NOT_ASSESSED,
    ]
    return " ".join(filter(None, without)), " ".join(filter(None, benefit))


def _trend(rise_per_day: Interval, unit: DisplayUnit) -> str:
    rise = rise_per_day[0]
    if abs(rise) < 0.05:
        return "stay about level over the next day"
    return f"{'rise' if rise > 0 else 'fall'} by about {unit.say(abs(rise))} per day"


def _doubt(case: Case) -> str:
    if not case.before_doubt:
        return ""
    latest = case.display[CREATININE].say(case.before_doubt.values[-1])
    return f"The latest creatinine, {latest}, was set aside as a doubtful sample: repeat it."


def _caveat(case: Case) -> str:
    if not _on_dialysis(case):
        return ""
    caveat = "Today's level reflects dialysis as well as the kidneys."
    if URINE in case.display and not case.data_used["results"].get(URINE):
        caveat += " No urine output was given, which would help to tell the two apart."
    return caveat


def _chances(untreated: Sequence[Danger], treated: Sequence[Danger] = ()) -> str:
    """The chance of each danger without dialysis, or of each with and without it."""
    with_dialysis = {_danger(each): each["probability"] for each in treated}
    chances = []
    for danger in untreated:
        if danger["probability"] is None:
            continue
        name, chance = _danger(danger), percent(danger["probability"])
        if not treated:
            chances.append(f"{name}, {chance}")
        elif (other := with_dialysis.get(name)) is not None and percent(other) != chance:
            chances.append(f"{name}, {percent(other)} against {chance}")
    lead = "Chances by 48 h, with against without" if treated else "Chances by 48 h"
    return f"{lead}: {'; '.join(chances)}." if chances else ""


def _danger(danger: Danger) -> str:
    return limit_in_words(danger["signal"], danger, danger["unit"])


def _own_response(kind: str, label: str, ratio: Interval) -> OwnResponse:
    median, lower, upper = ratio
    clears = "clears" if upper < 1 or lower > 1 else "probably clears"
    if median < 0.9 or upper < 1:
        verdict = f"{clears} less than most"
    elif median > 1.1 or lower > 1:
        verdict = f"{clears} more than most"
    else:
        verdict = "clears about as much as most"
    summary = (
        f"On {label}, this patient {verdict}: {median:.2f} times the typical clearance "
        f"(90% band {lower:.2f} to {upper:.2f})."
    )
    return {"kind": kind, "ratio": _estimate(ratio, DisplayUnit("1")), "summary": summary}


def _about(interval: Interval, unit: DisplayUnit) -> str:
    median, lower, upper = interval
    return f"about {unit.say(median)} (90% band {unit.number(lower)} to {unit.number(upper)})"


def _signed(value: float, unit: DisplayUnit) -> str:
    number = unit.number(value)
    return f"+{number}" if float(number) > 0 else number


def _estimate(interval: Interval, unit: DisplayUnit) -> Estimate:
    median, lower, upper = (round(float(value) * unit.per_unit, 4) for value in interval)
    return {"unit": unit.name, "median": median, "lower": lower, "upper": upper}

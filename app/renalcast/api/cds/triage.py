"""When a chart is worth a clinician's attention, and what in it is urgent."""

from dataclasses import dataclass

from renalcast.fhir.snapshot import Snapshot
from renalcast.forecasts.answer import Answer

# With one result there is no stage, but this level is no quiet kidney either.
_HIGH_CREATININE_MG_DL = 4.0


@dataclass(frozen=True, slots=True)
class Alert:
    finding: str
    # Said in place of a forecast level, where one would falsely reassure.
    caveat: str | None = None


_NOT_THE_KIDNEYS = "The creatinine level may not reflect the kidneys"
_ALERTS_BY_WARNING = {
    "high-potassium": Alert("High potassium"),
    "unrecorded-dialysis": Alert("Unrecorded dialysis likely", _NOT_THE_KIDNEYS),
    "unknown-dialysis-code": Alert("Possible dialysis was not counted", _NOT_THE_KIDNEYS),
}
_UNREAD_RISE = Alert("The newest creatinine was not usable")
_DOUBTED_RISE = Alert(
    "The newest creatinine jumped, and the forecast leaves it out", "Repeat the test"
)


def is_worth_a_card(snapshot: Snapshot, answer: Answer) -> bool:
    """On opening a chart: only for injured, dialysed or doubtful kidneys."""
    stage = answer["assessment"].get("aki_stage")
    if stage or snapshot.has_recent_dialysis or alerts_for(snapshot, answer):
        return True
    return stage is None and not snapshot.esrd and snapshot.latest_level() >= _HIGH_CREATININE_MG_DL


def alerts_for(snapshot: Snapshot, answer: Answer) -> list[Alert]:
    codes = (warning["code"] for warning in answer["warnings"])
    alerts = [_ALERTS_BY_WARNING[code] for code in codes if code in _ALERTS_BY_WARNING]
    if has_unread_rise(snapshot):
        alerts.append(_UNREAD_RISE)
    if _has_doubted_rise(snapshot, answer):
        alerts.append(_DOUBTED_RISE)
    return alerts


def has_unread_rise(snapshot: Snapshot) -> bool:
    """Whether the newest creatinine is a number that could not be used, and may be high."""
    result = snapshot.newest_unusable(snapshot.vocabulary.main_signal)
    return result is not None and result.value > 0 and "<" not in result.comparator


def _has_doubted_rise(snapshot: Snapshot, answer: Answer) -> bool:
    """Whether the model set the newest creatinine aside as too high to believe. It may be real."""
    signal, newest = snapshot.vocabulary.main_signal, snapshot.latest_result()
    believed = answer["plans"][0]["signals"][signal]["median"][0]
    is_left_out = any(each["path"] == newest.path for each in answer["ignored"])
    return is_left_out and answer["data_used"]["last_results"][signal]["value"] > believed

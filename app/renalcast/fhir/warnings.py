"""What a clinician should know about how the chart was read. The codes are stable."""

import math

from renalcast.clinical.kidneys import POTASSIUM
from renalcast.clinical.units import conversion_factor
from renalcast.fhir.codes import UNLISTED_DIALYSIS, UNLISTED_TEST
from renalcast.fhir.elements import DAY, status_of
from renalcast.fhir.entries import Entry
from renalcast.fhir.omissions import NO_PATIENT
from renalcast.fhir.person import UNDATED
from renalcast.fhir.snapshot import Snapshot
from renalcast.forecasts.answer import Caution
from renalcast.forecasts.warnings import Cautions

# A run that began this long before the window may still reach into it.
_LONG_RUN = 30 * DAY
_ADD_THE_CODE = "If it is, add its code to the site's code table."


def chart_cautions(snapshot: Snapshot, no_dialysis: bool) -> list[Caution]:
    found = [
        *_unusable_results(snapshot),
        *_dialysis(snapshot, no_dialysis),
        *_results(snapshot),
        *_left_out(snapshot),
    ]
    if snapshot.is_deceased:
        found.append(("patient-deceased", "The patient is recorded as deceased."))
    return [{"code": code, "message": message} for code, message in found]


def _unusable_results(snapshot: Snapshot) -> Cautions:
    """The newest result matters most, and a bound such as "over 7" may be the worst news."""
    for name, signal in snapshot.vocabulary.signals.items():
        result = None if signal.collected else snapshot.newest_unusable(name)
        if result is None:
            continue
        value = result.value * (conversion_factor(name, result.unit, signal.unit) or 0.0)
        is_high = value >= (signal.danger_above or math.inf) and "<" not in result.comparator
        if name == POTASSIUM and is_high:
            level = f"{result.comparator} {value:g} {signal.unit}".strip()
            yield "high-potassium", f"The latest potassium is {level}. It needs its own attention."
        yield "latest-result-left-out", f"The newest {name} was not used: {result.flaw}."


def _dialysis(snapshot: Snapshot, no_dialysis: bool) -> Cautions:
    if snapshot.known_since is not None:
        recent = (each for each in snapshot.dialysis.untimed if each.last >= snapshot.window_start)
        reasons = "; ".join(sorted({each.reason for each in recent}))
        message = f"A dialysis record could not be timed ({reasons}). No length was assumed."
        if snapshot.ends_in_doubt:
            message += (
                f" That dialysis may have come after the latest {snapshot.vocabulary.main_signal}, "
                "so the true level may be well below this forecast. Repeat the test."
            )
        yield "untimed-dialysis", message
    if any(run.is_unconfirmed for run in snapshot.recent_runs):
        yield "unconfirmed-dialysis", "Dialysis whose status is unknown was taken as given."
    if no_dialysis and snapshot.has_recent_dialysis:
        message = "no_dialysis was stated, but the chart records dialysis, and the chart was used."
        yield "dialysis-on-chart", message


def _results(snapshot: Snapshot) -> Cautions:
    doubtful = [
        (result.is_provisional, result.moment.exact is None)
        for result in snapshot.results
        if result.moment and result.moment.last >= snapshot.window_start
    ]
    if count := sum(is_provisional for is_provisional, _ in doubtful):
        status = "status preliminary or unknown"
        yield "preliminary-result", f"Results that are not final were used ({count}, {status})."
    if count := sum(is_day_only for _, is_day_only in doubtful):
        message = f"Results with a date but no time of day ({count}) were placed at noon."
        yield "day-only-date", message


def _left_out(snapshot: Snapshot) -> Cautions:
    reasons = {each.reason for each in snapshot.omissions if _may_matter(each.entry, snapshot)}
    if UNLISTED_DIALYSIS.excluded in reasons:
        message = "A Procedure with an unknown code may be dialysis, and was not counted."
        yield "unknown-dialysis-code", f"{message} {_ADD_THE_CODE}"
    if UNLISTED_TEST.excluded in reasons:
        message = "An Observation with an unknown code may be blood creatinine, and was not used."
        yield "unknown-creatinine-code", f"{message} {_ADD_THE_CODE}"
    if UNDATED in reasons and not snapshot.esrd:
        yield "undated-esrd", "An ESRD diagnosis has no date, so it was not used. Check it."
    if NO_PATIENT in reasons:
        yield "unattributed-resource", "Some resources name no patient, and were not used."


def _may_matter(entry: Entry, snapshot: Snapshot) -> bool:
    """An unknown code from long ago is listed, but is no cause for a warning."""
    is_unlisted = entry.concept is UNLISTED_DIALYSIS or entry.concept is UNLISTED_TEST
    if not is_unlisted or (began := entry.began) is None:
        return True
    is_open = status_of(entry.resource) == "in-progress"
    is_recent = began >= snapshot.window_start - _LONG_RUN
    return began <= snapshot.as_of.timestamp() and (is_open or is_recent)

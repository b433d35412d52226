"""A request's past treatments. One that cannot be read is refused, never left out."""

from dataclasses import dataclass
from datetime import datetime

from renalcast.clinical.history import Treatment
from renalcast.clinical.vocabulary import TreatmentKind, Vocabulary
from renalcast.errors import InvalidRequest
from renalcast.forecasts.answer import Ignored
from renalcast.forecasts.intake.measurements import AFTER_AS_OF, REPEATED, hours_after, repeats
from renalcast.forecasts.request import Dosed, PastTreatment

_PLAUSIBLE_INTENSITY = {
    "effluent_ml_kg_h": (5.0, 150.0),
    "blood_flow_ml_min": (50.0, 700.0),
    "amount": (0.0, 1e6),
}


@dataclass(frozen=True, slots=True)
class PastTreatments:
    runs: tuple[Treatment, ...]
    running: tuple[Treatment, ...]
    ignored: list[Ignored]


def read_treatments(
    treatments: list[PastTreatment], as_of: datetime, vocabulary: Vocabulary
) -> PastTreatments:
    ignored: list[Ignored] = []
    read = []
    for index, stated in enumerate(treatments):
        path = f"history.treatments[{index}]"
        kind = kind_of(stated, path, vocabulary)
        _check_times(stated, kind, path, as_of)
        if stated.start > as_of:
            ignored.append({"path": path, "reason": f"{AFTER_AS_OF}; put it in a plan"})
            continue
        intensity, faults = intensity_of(stated, kind, path)
        ignored += faults
        is_running = stated.end is None or stated.end > as_of
        end_h = min(hours_after(as_of, stated.end or as_of), 0.0)
        run = Treatment(stated.kind, hours_after(as_of, stated.start), end_h, intensity)
        read.append(((run, is_running), stated.id, path))

    repeated = dict.fromkeys(repeats(read))
    ignored += ({"path": path, "reason": REPEATED} for path in repeated)
    kept = [content for content, _, path in read if path not in repeated]
    kept.sort(key=lambda content: in_order(content[0]))
    running = tuple(run for run, is_running in kept if is_running)
    return PastTreatments(tuple(run for run, _ in kept), running, ignored)


def in_order(run: Treatment) -> tuple[float, float, str, float]:
    return run.start_h, run.end_h, run.kind, run.intensity or 0.0


def kind_of(stated: Dosed, path: str, vocabulary: Vocabulary) -> TreatmentKind:
    if stated.kind not in vocabulary.treatments:
        known = ", ".join(vocabulary.treatments)
        raise InvalidRequest(f"{path}.kind", f"not a kind this model knows; give one of {known}")
    return vocabulary.treatments[stated.kind]


def intensity_of(
    stated: Dosed, kind: TreatmentKind, path: str
) -> tuple[float | None, list[Ignored]]:
    """The intensity if one is usable, and each intensity field that is not."""
    intensity = None
    faults: list[Ignored] = []
    for field, (low, high) in _PLAUSIBLE_INTENSITY.items():
        if (value := getattr(stated, field)) is None:
            continue
        if field != kind.intensity:
            problem = f"does not apply to {stated.kind}, which takes {kind.intensity or 'none'}"
        elif not low <= value <= high:
            problem = f"outside the plausible {low:g} to {high:g}; check the unit"
        else:
            intensity = value
            continue
        faults.append({"path": f"{path}.{field}", "reason": problem})
    return intensity, faults


def _check_times(stated: PastTreatment, kind: TreatmentKind, path: str, as_of: datetime) -> None:
    if kind.acts_for_hours is not None:
        if stated.end != stated.start:
            problem = f"must equal start, as {stated.kind} is given at an instant"
            raise InvalidRequest(f"{path}.end", problem)
        return
    if stated.end is not None and stated.end <= stated.start:
        raise InvalidRequest(f"{path}.end", "must be after start, or null while it is running")
    if kind.max_hours and hours_after(stated.start, stated.end or as_of) > kind.max_hours:
        raise InvalidRequest(
            f"{path}.end",
            f"{stated.kind} lasts {kind.max_hours:g} h at most; give its true end or kind, or if "
            "its times are unknown, replace it with history.treatments_known_since",
        )

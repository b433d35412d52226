"""One admission of a cohort."""

from dataclasses import dataclass

from renalcast.clinical.history import History


@dataclass(frozen=True, slots=True)
class Stay:
    """`history` is timed from the start of the stay, and holds every treatment row."""

    patient_id: str
    person_id: str
    history: History
    # Whether dialysis was given at unknown times. None: the source never records dialysis.
    untimed_dialysis: bool | None = False
    # The start of the first treatment whose times were imputed or read from a problem list.
    uncertain_from_h: float | None = None

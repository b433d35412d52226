"""Recognising a training cohort in another export, with no id or result in the checkpoint."""

import hashlib
import heapq
from collections.abc import Iterable

from renalcast.clinical.vocabulary import Vocabulary
from renalcast.cohorts.stay import Stay

MARKS_KEPT = 64
# With fewer results, a mark could be traced back to them by guessing.
RESULTS_MARKED = 4


def mark_of(stay: Stay, vocabulary: Vocabulary) -> str | None:
    """A digest of the person's id and first results, whatever hour the stay is counted from."""
    series = stay.history.series.get(vocabulary.main_signal)
    if series is None or len(series) < RESULTS_MARKED:
        return None
    hours, values = series.hours[:RESULTS_MARKED], series.values[:RESULTS_MARKED]
    results = zip(((hours - hours[0]) * 60).tolist(), values.tolist(), strict=True)
    text = " ".join(f"{minute:.0f}:{value:.2f}" for minute, value in results)
    return hashlib.sha256(f"{stay.person_id}/{text}".encode()).hexdigest()[:16]


def sample_of_marks(stays: Iterable[Stay], vocabulary: Vocabulary) -> tuple[str, ...]:
    """The smallest marks, which are a fair sample."""
    marks = filter(None, (mark_of(stay, vocabulary) for stay in stays))
    return tuple(heapq.nsmallest(MARKS_KEPT, marks))

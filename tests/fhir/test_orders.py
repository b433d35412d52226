import tracemalloc

import pytest

from renalcast.fhir.codes import load_codes
from renalcast.fhir.orders import UnreadableOrder, drafted_dialysis, plans_for
from tests.builders import at
from tests.fhir.resources import CRRT, bundle, creatinines, order, period, read, resource

SNAPSHOT = read(*creatinines()).snapshot


def planned(*drafts):
    orders = drafted_dialysis(bundle(*drafts), "a17", load_codes())
    (none, ordered), notes = plans_for(orders, SNAPSHOT, 72)
    assert none["treatments"] == []
    return [tuple(run.values()) for run in ordered["treatments"]], " ".join(notes)


def repeating(snomed=None, event=None, **repeat):
    timing = {"repeat": repeat, "event": event}
    return order(*filter(None, [snomed]), occurrenceTiming=timing)


@pytest.mark.parametrize(
    ("draft", "runs", "assumed"),
    [
        (order(), [("ihd", 0, 4)], "usual 4 h"),
        (order(CRRT), [("crrt", 0, None)], "start now"),
        (order(occurrencePeriod=period(2, 5)), [("ihd", 2, 3)], None),
        (order(occurrencePeriod=period(2, 50)), [("ihd", 2, 4)], "usual 4 h"),
        (order(CRRT, occurrencePeriod=period(-2, 30)), [("crrt", 0, 30)], None),
        (order(occurrenceDateTime="2026-03-05"), [("ihd", 28, 4)], "noon"),
        (
            order(occurrenceDateTime=at(-0.1), quantityQuantity={"value": 210, "unit": "min"}),
            [("ihd", 0, 3.5)],
            None,
        ),
        (
            repeating(event=[at(6)], duration=3, durationUnit="h", period=2, periodUnit="d"),
            [("ihd", 6, 3), ("ihd", 54, 3)],
            None,
        ),
        (repeating(count=2, period=1, periodUnit="d"), [("ihd", 0, 4), ("ihd", 24, 4)], "now"),
        (repeating(dayOfWeek=["mon", "wed", "fri"]), [("ihd", 0, 4), ("ihd", 48, 4)], "now"),
        (
            repeating(frequency=3, period=1, periodUnit="wk"),
            [("ihd", 0, 4), ("ihd", 56, 4)],
            "even",
        ),
        (repeating(event=[at(30), at(6)]), [("ihd", 6, 4), ("ihd", 30, 4)], "usual"),
        (repeating(CRRT, boundsDuration={"value": 2, "unit": "d"}), [("crrt", 0, 48)], "now"),
    ],
)
def test_an_order_becomes_a_plan_and_what_was_assumed_is_said(draft, runs, assumed):
    found, notes = planned(draft)
    assert found == runs
    assert assumed in notes if assumed else "Assumed" not in notes


@pytest.mark.parametrize(
    "draft",
    [
        order(doNotPerform=True),
        order(status="revoked"),
        order("736919006"),
        order(subject={"reference": "Patient/b2"}),
        resource("NutritionOrder"),
    ],
)
def test_other_drafts_are_no_dialysis_order(draft):
    assert drafted_dialysis(bundle(draft), "a17", load_codes()) == []


@pytest.mark.parametrize(
    ("draft", "cause"),
    [
        (order("265764009"), "which kind"),
        (order(occurrenceDateTime=at(100)), "next 72 h"),
        (repeating(duration=30, durationUnit="h"), "over 12 h"),
        (repeating(period=1, periodUnit="min"), "over 200 sessions"),
    ],
)
def test_an_order_that_gives_no_honest_plan_is_named(draft, cause):
    with pytest.raises(UnreadableOrder, match=cause):
        planned(draft)


def test_an_order_with_a_huge_count_is_refused_before_it_is_written_out():
    draft = repeating(period=1, periodUnit="s", count=10**9)
    tracemalloc.start()
    try:
        with pytest.raises(UnreadableOrder, match="over 200 sessions"):
            planned(draft)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 1_000_000

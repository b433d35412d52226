from datetime import UTC, datetime, timedelta, timezone

from renalcast.audit.records import Record, add_records
from renalcast.audit.search import Criteria, search

START = datetime(2026, 3, 4, tzinfo=UTC)
# Three share each time, so that pages end inside a tie.
RECORDS = [
    Record(
        at=START + timedelta(hours=n // 3),
        door="test",
        outcome="answered" if n % 4 else "refused",
        patient_id=f"p{n % 2}",
        caller=f"c{n % 5}",
    )
    for n in range(30)
]


def every_page(connection, criteria):
    page = search(connection, criteria, 4)
    found = page.records
    while page.next:
        page = search(connection, criteria, 4, page.next)
        found += page.records
    return found


def test_pages_hold_each_match_once_newest_first(database):
    at_four = (START + timedelta(hours=4)).astimezone(timezone(timedelta(hours=-7)))
    cases = {
        Criteria(): RECORDS,
        Criteria(patient_id="p1"): RECORDS[1::2],
        Criteria(caller="c0", patient_id="p0"): RECORDS[::10],
        Criteria(outcome="refused"): RECORDS[::4],
        Criteria(since=at_four): RECORDS[12:],
        Criteria(until=at_four): RECORDS[:12],
        Criteria(patient_id=""): [],
    }
    with database.begin() as connection:
        add_records(connection, RECORDS)
        for criteria, expected in cases.items():
            assert every_page(connection, criteria) == expected[::-1], criteria


def test_any_text_can_be_recorded_and_found(database):
    with database.begin() as connection:
        for caller in ["nul\0", "'; DROP TABLE records; --", "é" * 9000, "\ud800"]:
            record = Record(door="test", outcome="refused", caller=caller)
            add_records(connection, [record])
            found = every_page(connection, Criteria(caller=caller))
            assert [each.id for each in found] == [record.id]

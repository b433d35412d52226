"""Writing records out, a page at a time."""

import csv
import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import TextIO

import orjson

from renalcast.audit.database import Database
from renalcast.audit.records import Record
from renalcast.audit.search import SUMMARY_FIELDS, Criteria, search, summary_of

_FORMULA = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[-=+@\uff0d\uff1d\uff0b\uff20])")


def matching(database: Database, criteria: Criteria, *, with_bodies: bool) -> Iterator[Record]:
    cursor, page_size = None, 100 if with_bodies else 5000
    while True:
        with database.begin() as connection:
            page = search(connection, criteria, page_size, cursor, with_bodies=with_bodies)
        yield from page.records
        if not (cursor := page.next):
            return


def write_csv(records: Iterable[Record], out: TextIO) -> None:
    writer = csv.writer(out, quoting=csv.QUOTE_ALL)
    writer.writerow(SUMMARY_FIELDS)
    writer.writerows(map(_cell, summary_of(record).values()) for record in records)


def write_json_lines(records: Iterable[Record], out: TextIO) -> None:
    for record in records:
        out.write(orjson.dumps(as_document(record)).decode() + "\n")


def as_document(record: Record) -> dict[str, object]:
    return {
        **summary_of(record),
        "request": orjson.loads(record.request or "null"),
        "response": orjson.loads(record.response or "null"),
    }


def _cell(value: object) -> object:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    if isinstance(value, datetime):
        return value.isoformat()
    if not isinstance(value, str):
        return value
    # One that splits on semicolons, tabs or lines would find a cell's start there too.
    return _FORMULA.sub(r"\1'", value)

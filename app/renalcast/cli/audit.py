"""`renalcast audit`. Each command leaves its own record, under the user's login name."""

from __future__ import annotations

import getpass
import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TextIO

import typer

from renalcast.cli.db import open_database
from renalcast.errors import RenalcastError

if TYPE_CHECKING:
    from renalcast.audit.database import Database
    from renalcast.audit.records import Outcome, Record

app = typer.Typer(help="The record of requests.", no_args_is_help=True)

_DIFFERENCES_SHOWN = 40


class Format(StrEnum):
    CSV = "csv"
    JSONL = "jsonl"


def _parse_time(text: str) -> datetime:
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        raise typer.BadParameter("write it like 2026-03-04 or 2026-03-04T08:00+01:00") from None
    return time if time.tzinfo else time.replace(tzinfo=UTC)


ForecastId = Annotated[str, typer.Argument(metavar="ID", help="The `id` of an answer.")]
Patient = Annotated[str | None, typer.Option(metavar="ID", help="Only this patient's.")]
Time = Annotated[
    datetime | None,
    typer.Option(parser=_parse_time, metavar="TIME", help="ISO 8601; UTC without an offset."),
]


@app.command()
def show(forecast_id: ForecastId) -> None:
    """Print one forecast's record as JSON."""
    import orjson

    from renalcast.audit.export import as_document

    record = _read_answer(open_database(), forecast_id, "show")
    typer.echo(orjson.dumps(as_document(record), option=orjson.OPT_INDENT_2))


@app.command()
def replay(forecast_id: ForecastId) -> None:
    """Recompute an answer with the checkpoint that gave it. Exits with 1 if it differs."""
    from renalcast.audit import archive, replay
    from renalcast.checkpoints.choice import full_name

    database = open_database()
    record = _read_answer(database, forecast_id, "replay")
    with database.begin() as connection:
        checkpoint = archive.kept_checkpoint(connection, str(record.model_sha256))
    differences = replay.replay(record, checkpoint)
    typer.echo(f"Replayed with {full_name(checkpoint)} (sha256 {checkpoint.sha256}).")
    if record.amended:
        typer.echo(f"Not compared, as {record.door} wrote to them: {record.amended}.")
    if not differences:
        typer.echo(f"The answer is the same, within {replay.TOLERANCE:g}.")
        return
    typer.echo(f"Differences: {len(differences)}")
    for each in differences[:_DIFFERENCES_SHOWN]:
        recorded, replayed = json.dumps(each.recorded), json.dumps(each.replayed)
        typer.echo(f"  {each.path}: recorded {recorded}, replayed {replayed}")
    raise typer.Exit(1)


@app.command()
def export(
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A new file; by default, standard output.")
    ] = None,
    format_: Annotated[
        Format | None,
        typer.Option("--format", help="jsonl adds the bodies. By default FILE's suffix, or csv."),
    ] = None,
    patient: Patient = None,
    caller: Annotated[str | None, typer.Option(help="Only this caller's.")] = None,
    since: Time = None,
    until: Time = None,
) -> None:
    """Write records, newest first. The CSV is safe to open in a spreadsheet."""
    from renalcast.audit.export import matching, write_csv, write_json_lines
    from renalcast.audit.records import add_records
    from renalcast.audit.search import Criteria

    as_json = (format_ or _format_of(out)) is Format.JSONL
    database, criteria = open_database(), Criteria(patient, caller, None, since, until)
    with _new_file(out, "utf-8" if as_json else "utf-8-sig") as file:
        with database.begin() as connection:
            add_records(connection, [_trace("export", "read", f"export of {criteria}", patient)])
        write = write_json_lines if as_json else write_csv
        write(matching(database, criteria, with_bodies=as_json), file)


@app.command()
def purge(
    older_than_days: Annotated[
        float | None, typer.Option(min=0, max=100_000, help="Only records older than this.")
    ] = None,
    before: Time = None,
    patient: Patient = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
) -> None:
    """Remove records by age or patient, for good. It first says what it will remove, and asks."""
    from renalcast.audit.purge import purge, select_for_purge
    from renalcast.audit.search import Criteria

    if older_than_days is not None:
        oldest_kept = datetime.now(UTC) - timedelta(days=older_than_days)
        before = min(before or oldest_kept, oldest_kept)
    if before is None and patient is None:
        raise RenalcastError("say what to remove: --older-than-days, --before or --patient.")
    database, criteria = open_database(), Criteria(patient_id=patient, until=before)
    with database.begin() as connection:
        selection = select_for_purge(connection, criteria)
    if not selection.counts:
        typer.echo("No record matches.")
        return
    kinds = ", ".join(f"{count} {outcome}" for outcome, count in sorted(selection.counts.items()))
    typer.echo(f"Records to remove: {sum(selection.counts.values())} ({kinds})")
    typer.echo(f"Patients: {selection.patients}")
    typer.echo(f"Made from {selection.first:%Y-%m-%d %H:%M} to {selection.last:%Y-%m-%d %H:%M} UTC")
    if not dry_run and (yes or typer.confirm("Remove them for good?", abort=True)):
        removed = purge(database, selection, _trace("purge", "purged", f"purge of {criteria}"))
        typer.echo(f"Removed {removed}.")


def _format_of(path: Path | None) -> Format:
    suffix = path.suffix.lower() if path else ""
    try:
        return Format(suffix.removeprefix(".") or "csv")
    except ValueError:
        fix = "Name the file .csv or .jsonl, or give --format."
        raise RenalcastError(f"an export cannot be written as {suffix}. {fix}") from None


def _read_answer(database: Database, forecast_id: str, command: str) -> Record:
    from renalcast.audit.records import add_records, find_answer

    with database.begin() as connection:
        record = find_answer(connection, forecast_id)
        trace = _trace(command, "read", f"forecast {record.id}", record.patient_id)
        add_records(connection, [trace])
    return record


def _trace(command: str, outcome: Outcome, reason: str, patient_id: str | None = None) -> Record:
    from renalcast.audit.records import Record

    try:
        user = getpass.getuser()
    except (KeyError, OSError):  # A container may run under a number with no name.
        user = str(os.getuid())
    return Record(
        caller=f"cli:{user}",
        door=f"audit {command}",
        outcome=outcome,
        reason=reason,
        patient_id=patient_id,
    )


@contextmanager
def _new_file(path: Path | None, encoding: str) -> Iterator[TextIO]:
    """Readable by its owner alone, and removed again unless it was written whole."""
    if path is None:
        yield sys.stdout
        return
    try:
        path.touch(mode=0o600, exist_ok=False)
    except OSError as error:
        raise RenalcastError(f"cannot create {path}: {error.strerror}.") from error
    try:
        with path.open("w", encoding=encoding, newline="") as file:
            yield file
    except BaseException:
        path.unlink()
        raise

"""`renalcast import`: a cohort from a publisher's download or a hospital's export."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from renalcast.cli.simulate import Format, Out, Overwrite
from renalcast.cohorts.formats import TableFormat

if TYPE_CHECKING:
    from renalcast.cohorts.tables import CohortTables, Tally

    Importer = Callable[[Callable[[str], object]], tuple[CohortTables, Tally]]

app = typer.Typer(help="Make a cohort from a publisher's or an EHR's export.", no_args_is_help=True)

Source = Annotated[Path, typer.Argument(exists=True, help="The folder, as downloaded or exported.")]
Vitals = Annotated[bool, typer.Option(help="Keep heart rate and blood pressure too.")]
Recipe = Annotated[str, typer.Option(help="Whose signals and treatments to keep.")]

_TITLES = {"kept": "Kept", "left_out": "Dropped", "changed": "Changed"}


@app.command()
def mimic(
    source: Source,
    out: Out,
    vitals: Vitals = True,
    table_format: Format = TableFormat.CSV_GZ,
    overwrite: Overwrite = False,
) -> None:
    """MIMIC-IV or MIMIC-III, the demo or the whole."""
    from renalcast.cohorts.importers.mimic import import_mimic

    _run(
        lambda say: import_mimic(source, vitals=vitals, announce=say),
        source,
        out,
        table_format,
        overwrite,
    )


@app.command()
def eicu(
    source: Source,
    out: Out,
    vitals: Vitals = True,
    table_format: Format = TableFormat.CSV_GZ,
    overwrite: Overwrite = False,
) -> None:
    """The eICU Collaborative Research Database, the demo or the whole."""
    from renalcast.cohorts.importers.eicu import import_eicu

    _run(
        lambda say: import_eicu(source, vitals=vitals, announce=say),
        source,
        out,
        table_format,
        overwrite,
    )


@app.command("challenge-2012")
def challenge_2012(
    source: Source,
    out: Out,
    vitals: Vitals = True,
    table_format: Format = TableFormat.CSV_GZ,
    overwrite: Overwrite = False,
) -> None:
    """The PhysioNet/CinC Challenge 2012, packed or unpacked."""
    from renalcast.cohorts.importers.challenge import import_challenge

    _run(
        lambda say: import_challenge(source, vitals=vitals, announce=say),
        source,
        out,
        table_format,
        overwrite,
    )


@app.command()
def fhir(
    source: Source,
    out: Out,
    codes: Annotated[
        Path | None, typer.Option(help="A table of your own codes, added to the built-in ones.")
    ] = None,
    recipe: Recipe = "kidney",
    table_format: Format = TableFormat.CSV_GZ,
    overwrite: Overwrite = False,
) -> None:
    """A FHIR bulk export: a folder of NDJSON files, or one file."""
    from renalcast.checkpoints.recipe import load_recipe
    from renalcast.fhir.bulk import import_bulk
    from renalcast.fhir.codes import load_codes

    vocabulary, table = load_recipe(recipe).vocabulary, load_codes(codes)
    _run(
        lambda say: import_bulk(source, vocabulary, table, say),
        source,
        out,
        table_format,
        overwrite,
    )


@app.command()
def local(
    source: Source,
    out: Out,
    mapping: Annotated[
        Path | None, typer.Option(help="A mapping file, if not the folder's mapping.toml.")
    ] = None,
    recipe: Recipe = "kidney",
    table_format: Format = TableFormat.CSV_GZ,
    overwrite: Overwrite = False,
) -> None:
    """Your own tables, with their own names, units and timestamps."""
    from renalcast.checkpoints.recipe import load_recipe
    from renalcast.cohorts.importers.local import import_local

    vocabulary = load_recipe(recipe).vocabulary
    _run(lambda _: import_local(source, vocabulary, mapping), source, out, table_format, overwrite)


def _run(
    importer: "Importer", source: Path, out: Path, table_format: TableFormat, overwrite: bool
) -> None:
    from rich.console import Console
    from rich.text import Text

    from renalcast.cohorts.write import check_destination, write_cohort

    if out.resolve() == source.resolve():
        raise typer.BadParameter("must not be the source folder", param_hint="--out")
    check_destination(out, overwrite=overwrite)
    with Console(stderr=True).status("Reading") as status:
        tables, tally = importer(lambda step: status.update(Text(step)))
        status.update("Writing")
        record = json.dumps(tally.as_dict() | {"notes": tally.notes}, indent=2) + "\n"
        write_cohort(
            tables,
            out,
            table_format=table_format,
            overwrite=overwrite,
            extra_texts={"import.json": record},
        )
    typer.echo(f"Wrote {out}")
    for note in tally.notes:
        typer.echo(note)
    for group, counts in tally.as_dict().items():
        typer.echo(f"{_TITLES[group]}:{'' if counts else ' nothing'}")
        for label, count in counts.items():
            typer.echo(f"{count:>13,}  {label if label.isprintable() else repr(label)}")

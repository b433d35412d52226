"""`renalcast simulate`: a synthetic ward, with its counterfactuals."""

from pathlib import Path
from typing import Annotated

import typer

from renalcast.cohorts.formats import TableFormat

Out = Annotated[Path, typer.Option(metavar="COHORT", help="The folder to write.")]
Format = Annotated[TableFormat, typer.Option("--format", help="The tables' file format.")]
Overwrite = Annotated[
    bool, typer.Option("--force", "--overwrite", help="Replace a cohort that is already there.")
]


def simulate(
    out: Out,
    stays: Annotated[int, typer.Option(help="How many stays.")] = 300,
    seed: Annotated[int, typer.Option(help="Fixes the patients and all noise.")] = 0,
    ward: Annotated[
        str, typer.Option(help="The patients and habits: general or trauma.")
    ] = "general",
    eagerness: Annotated[
        float, typer.Option(help="Multiplies the hazard of dialysis: try 0.2 and 5.")
    ] = 1.0,
    confounding: Annotated[
        float, typer.Option(help="Log hazard ratio of dialysis per sd of an unrecorded sickness.")
    ] = 0.0,
    assay_shift: Annotated[
        float, typer.Option(help="Measured creatinine is this fraction too high.")
    ] = 0.0,
    counterfactuals: Annotated[bool, typer.Option(help="Write the true outcomes too.")] = True,
    table_format: Format = TableFormat.CSV_GZ,
    overwrite: Overwrite = False,
) -> None:
    """Make a synthetic ward, with its counterfactuals."""
    from pydantic import ValidationError
    from rich.console import Console
    from rich.progress import Progress

    from renalcast.cohorts.simulator import ward as simulator
    from renalcast.cohorts.simulator.settings import Settings
    from renalcast.cohorts.write import check_destination

    try:
        settings = Settings(
            stays=stays,
            seed=seed,
            ward=ward,
            eagerness=eagerness,
            confounding=confounding,
            assay_shift=assay_shift,
        )
    except ValidationError as error:
        first = error.errors()[0]
        option = "--" + str(first["loc"][0]).replace("_", "-")
        raise typer.BadParameter(first["msg"], param_hint=option) from None
    check_destination(out, overwrite=overwrite)
    with Progress(console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task("Simulating", total=stays)
        simulation = simulator.simulate(
            settings,
            counterfactuals=counterfactuals,
            on_progress=lambda done: progress.advance(task, done),
        )
        progress.update(task, description="Writing")
        simulation.write(out, table_format=table_format, overwrite=overwrite)
    tables = simulation.tables
    typer.echo(
        f"Wrote {out}: {stays:,} stays, {tables.treatments['patient_id'].n_unique():,} of them "
        f"dialysed, and {len(tables.measurements):,} measurements."
    )

"""When dialysis ran in MIMIC. Procedure records miss some runs and pauses; the chart has them."""

import polars as pl

from renalcast.cohorts.importers import mimic_codes as codes
from renalcast.cohorts.importers import tidy
from renalcast.cohorts.importers.mimic_tables import Mimic, instant, require_times
from renalcast.cohorts.tables import Tally

_LONGEST_IHD_H = 12.0
_PLAUSIBLE_EFFLUENT_ML_KG_H = (5, 100)


def read_procedures(mimic: Mimic, tally: Tally) -> pl.DataFrame:
    """Columns: patient_id, kind, start_h, end_h. Times may be null or out of order."""
    texts = dict.fromkeys(("starttime", "endtime", "statusdescription"), pl.String)
    rows = mimic.source.read(
        mimic.procedure_table,
        {"hadm_id": pl.Int32, "itemid": pl.Int32, **texts},
        lambda rows: rows.filter(pl.col("itemid").is_in(list(codes.PROCEDURES))),
        without_it=tidy.UNKNOWN_DIALYSIS,
    )
    require_times(rows.select(instant("starttime")).to_series(), mimic.procedure_table)
    rewritten = pl.col("statusdescription") == "Rewritten"
    return tally.drop(rows, rewritten, "dialysis records: rewritten by the nurse").select(
        patient_id="hadm_id",
        kind=pl.col("itemid").replace_strict(codes.PROCEDURES, return_dtype=pl.String),
        start_h=mimic.hours(instant("starttime")),
        end_h=mimic.hours(instant("endtime")),
    )


def dialysis_runs(
    procedures: pl.DataFrame, charted: pl.DataFrame, weights: pl.DataFrame, tally: Tally
) -> list[pl.DataFrame]:
    procedures = tally.drop(
        procedures, pl.col("start_h").is_null(), "dialysis records: no start, so untimed"
    )
    length_h = pl.col("end_h") - pl.col("start_h")
    left_open = (pl.col("kind") == "ihd") & (length_h > _LONGEST_IHD_H)
    imputed = (left_open | (length_h <= 0)).fill_null(True)
    procedures = procedures.with_columns(
        end_h=pl.when(imputed).then(pl.col("start_h") + tidy.SESSION_H).otherwise("end_h"),
        timing=pl.when(imputed).then(pl.lit("imputed")).otherwise(pl.lit("recorded")),
    )
    cut = int((procedures["timing"] == "imputed").sum())
    tally.changed["dialysis records left open: cut to 4 h and marked imputed"] += cut

    flows = charted.filter(pl.col("itemid").is_in(codes.CRRT_FLOWS), pl.col("value") > 0)
    crrt = tidy.runs_of(flows).with_columns(
        # Flows are charted hourly, so a lone entry stands for about an hour.
        end_h=pl.col("end_h") + (pl.col("entries") == 1),
        kind=pl.lit("crrt"),
        timing=pl.when(pl.col("entries") == 1)
        .then(pl.lit("imputed"))
        .otherwise(pl.lit("recorded")),
    )
    recorded_crrt = procedures.filter(kind="crrt")
    uncharted_crrt = tidy.apart_from(recorded_crrt, crrt)
    replaced = len(recorded_crrt) - len(uncharted_crrt)
    tally.changed["CRRT records: replaced by the charted flows"] += replaced

    outputs = tidy.sessions_ending_at(charted.filter(itemid=codes.IHD_OUTPUT))
    return [
        _with_effluent(crrt, charted, weights),
        uncharted_crrt,
        procedures.filter(pl.col("kind") != "crrt"),
        tidy.apart_from(outputs, procedures.filter(kind="ihd")),
    ]


def _with_effluent(
    runs: pl.DataFrame, charted: pl.DataFrame, weights: pl.DataFrame
) -> pl.DataFrame:
    """The sum of each part's median over the run, for runs that chart every part."""
    run = ("patient_id", "start_h")
    totals = (
        charted.filter(pl.col("itemid").is_in(codes.EFFLUENT_PARTS))
        .sort("time_h")
        .join_asof(
            runs.select(*run, "end_h").sort("start_h"),
            left_on="time_h",
            right_on="start_h",
            by="patient_id",
            check_sortedness=False,
        )
        .filter(pl.col("time_h") <= pl.col("end_h"))
        .group_by(*run, "itemid")
        .agg(pl.col("value").median())
        .group_by(run)
        .agg(pl.col("value").sum(), parts=pl.col("value").count())
        .filter(parts=len(codes.EFFLUENT_PARTS))
        .join(weights, on="patient_id")
        .select(*run, effluent_ml_kg_h=(pl.col("value") / pl.col("weight_kg")).round(1))
        .filter(pl.col("effluent_ml_kg_h").is_between(*_PLAUSIBLE_EFFLUENT_ML_KG_H))
    )
    return runs.join(totals, on=run, how="left")

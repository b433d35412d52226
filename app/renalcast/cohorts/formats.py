"""The file formats a cohort is written in. Free of Polars, so the command line starts quickly."""

from enum import StrEnum


class TableFormat(StrEnum):
    CSV_GZ = "csv.gz"
    CSV = "csv"
    PARQUET = "parquet"

"""A cohort in memory: a few long arrays, from which each stay is sliced when asked for."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import overload

import numpy as np
import polars as pl
from numpy.typing import NDArray

from renalcast.clinical.history import History, Patient, Series, Treatment
from renalcast.cohorts.sheet import COVARIATE_PREFIX
from renalcast.cohorts.stay import Stay
from renalcast.cohorts.tables import Tally
from renalcast.errors import InvalidCohort


@dataclass(frozen=True, slots=True)
class PackedSeries:
    """All patients' results of one signal. Patient i has those from `bounds[i]` to the next."""

    series: Series
    bounds: NDArray[np.intp]

    def of(self, patient: int) -> Series:
        own, whole = slice(self.bounds[patient], self.bounds[patient + 1]), self.series
        starts_h = None if whole.starts_h is None else whole.starts_h[own]
        return Series(whole.hours[own], whole.values[own], starts_h)


@dataclass(frozen=True, eq=False, repr=False)
class Cohort(Sequence[Stay]):
    """Stays in order of `patient_id`. `tally` counts what was kept and left out, and why."""

    name: str
    tally: Tally
    patients: pl.DataFrame
    signals: Mapping[str, PackedSeries]
    treatments: Mapping[int, tuple[Treatment, ...]]
    admitted_h: float | None

    def __len__(self) -> int:
        return len(self.patients)

    @overload
    def __getitem__(self, index: int) -> Stay: ...
    @overload
    def __getitem__(self, index: slice) -> list[Stay]: ...
    def __getitem__(self, index: int | slice) -> Stay | list[Stay]:
        chosen = range(len(self))[index]
        return (
            [self._stay(row) for row in chosen] if isinstance(chosen, range) else self._stay(chosen)
        )

    def stay(self, patient_id: str) -> Stay:
        if (row := self._rows_by_id.get(patient_id)) is None:
            dropped = [why for why in self.tally.left_out if why.startswith("stays: ")]
            hint = f" (left out were {', '.join(dropped)})" if dropped else ""
            raise InvalidCohort(f"{self.name}: has no patient_id {patient_id!r}{hint}")
        return self._stay(row)

    @cached_property
    def fingerprint(self) -> str:
        """SHA-256 of the content as read, whatever the files' format or order of rows."""
        digest = hashlib.sha256(self.patients.write_csv(float_precision=6).encode())
        for name, packed in sorted(self.signals.items()):
            digest.update(name.encode() + packed.bounds.astype("<i8").tobytes())
            for array in (packed.series.hours, packed.series.values, packed.series.starts_h):
                if array is not None:
                    digest.update((array * 1e6).round().astype("<i8").tobytes())
        for row, runs in sorted(self.treatments.items()):
            for run in runs:
                digest.update(
                    f"{row} {run.kind} {run.start_h:z.6f} {run.end_h:z.6f} {run.intensity}".encode()
                )
        return digest.hexdigest()

    @cached_property
    def _rows_by_id(self) -> dict[str, int]:
        return {patient_id: row for row, patient_id in enumerate(self.patients["patient_id"])}

    def _stay(self, row: int) -> Stay:
        details = self.patients.row(row, named=True)
        patient = Patient(
            age_years=details["age_years"],
            sex=details["sex"],
            weight_kg=details["weight_kg"],
            esrd=details["esrd"],
            baseline_creatinine_mg_dl=details["baseline_creatinine_mg_dl"],
            covariates={
                name.removeprefix(COVARIATE_PREFIX): value
                for name, value in details.items()
                if name.startswith(COVARIATE_PREFIX) and value is not None
            },
        )
        series = {name: own for name, packed in self.signals.items() if (own := packed.of(row))}
        return Stay(
            patient_id=details["patient_id"],
            person_id=details["person_id"],
            history=History(patient, series, self.treatments.get(row, ()), self.admitted_h),
            untimed_dialysis=details["untimed_dialysis"],
            uncertain_from_h=details["uncertain_from_h"],
        )

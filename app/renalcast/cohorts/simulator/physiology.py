"""How a body and a dialyser change the blood, one step at a time."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from renalcast.clinical.history import Floats
from renalcast.cohorts.simulator.clock import STEP_H
from renalcast.cohorts.simulator.patients import GUT_CLEARANCE_L_KG_H, Illness, Patients

Indices = NDArray[np.intp]

SIGNAL_UNITS = {
    "creatinine": "mg/dL",
    "bun": "mg/dL",
    "potassium": "mmol/L",
    "bicarbonate": "mmol/L",
    "urine_output": "mL/h",
}
KINDS = ("ihd", "sled", "crrt")
IHD, SLED, CRRT = range(3)
USUAL_INTENSITY = np.array([300.0, 200.0, 25.0])

# Rows of a state, (n_rows, n_patients). The first five are the signals; the rest cannot be seen.
CREATININE, UREA, POTASSIUM, BICARBONATE, URINE = range(5)
_PLASMA, _CELLS, _CELL_POTASSIUM, _EXCESS_WATER = slice(0, 2), slice(5, 7), 7, 8

# Body waters an hour exchanged between cells and plasma, for creatinine and urea.
_EXCHANGE = np.array([[0.55], [0.9]])


class Dialysis(NamedTuple):
    """Mean clearances over a step, in L/h; zero while off. Each is (n_patients,)."""

    session_l_h: Floats
    crrt_l_h: Floats


def prescribed_clearance(kind: Indices, intensity: Floats, weight_kg: Floats) -> Floats:
    """Creatinine clearance in L/h of an average dialyser. Blood flow saturates; effluent not."""
    session_ml_min = (
        np.where(kind == IHD, 330, 135) * intensity / (intensity + np.where(kind == IHD, 330, 120))
    )
    return np.where(kind == CRRT, 0.95e-3 * intensity * weight_kg, 0.06 * session_ml_min)


class Bodies:
    """The patients at `rows`, which may repeat: one patient can be run under several plans."""

    def __init__(self, patients: Patients, illness: Illness, rows: Indices) -> None:
        self._illness = illness
        self._rows = rows
        self._water_l = patients.water_l[rows]
        self._gut_l_h = GUT_CLEARANCE_L_KG_H * patients.weight_kg[rows]
        self._efficiency = patients.dialyser_efficiency[rows]
        self._usual_dialysis_l_h = 0.65 * patients.esrd[rows]

    def at_rest(self) -> Floats:
        """The steady state before the illness, with a week's dialysis averaged in ESRD."""
        ill, rows = self._illness, self._rows
        removal = ill.solute_kidney_l_h[:, 0, rows] + self._gut_l_h + self._usual_dialysis_l_h
        solutes = ill.solute_generation_mg_h[:, 0, rows] / (10 * removal)
        potassium = ill.potassium_target[0, rows].clip(3.2, 5)
        bicarbonate = ill.bicarbonate_target[0, rows].clip(20)
        urine = ill.urine_ml_h[0, rows]
        return np.stack([*solutes, potassium, bicarbonate, urine, *solutes, potassium, 0 * urine])

    def advance(self, state: Floats, step: int | Indices, dialysis: Dialysis) -> Floats:
        ill, now = self._illness, (step, self._rows)
        session = dialysis.session_l_h * self._efficiency
        crrt = dialysis.crrt_l_h * self._efficiency * ill.filter_delivery[now]
        after = np.empty_like(state)

        excess_l = state[_EXCESS_WATER]
        after[URINE] = ill.urine_ml_h[now] * (1 + 0.03 * excess_l)
        # Doctors restrict fluid as it builds up, and take it off through the filter.
        gained_l = STEP_H * ((ill.intake_ml_h[now] - after[URINE]) / 1000 - excess_l / 70)
        filtered_l = STEP_H * 0.016 * (session + crrt) * excess_l.clip(0, 5)
        after[_EXCESS_WATER] = np.maximum(excess_l + gained_l - filtered_l, -1.5)

        plasma_l = self._water_l / 3 + excess_l
        diluted = (
            state[_PLASMA] * plasma_l / (after[_EXCESS_WATER] + self._water_l / 3 + filtered_l)
        )
        removal = ill.solute_kidney_l_h[:, *now] + self._gut_l_h + crrt
        removal += np.stack([session, 1.25 * session])
        after[_PLASMA], after[_CELLS] = self._two_pools(
            diluted, state[_CELLS], plasma_l, ill.solute_generation_mg_h[:, *now] / 10, removal
        )

        potassium, in_cells = state[POTASSIUM], state[_CELL_POTASSIUM]
        washed_out = (session * (potassium - 2.3) + 3 * crrt * (potassium - 3.5)) / self._water_l
        after[POTASSIUM] = potassium + STEP_H * ((in_cells - potassium) / 1.5 - 1.3 * washed_out)
        settling = (ill.potassium_target[now] - in_cells) / 18
        after[_CELL_POTASSIUM] = in_cells + STEP_H * (settling - 0.6 * washed_out)

        base = state[BICARBONATE]
        washed_in = (0.6 * session * (34 - base) + crrt * (29 - base)) / self._water_l
        settling = (ill.bicarbonate_target[now] - base) / 28
        after[BICARBONATE] = base + STEP_H * (settling + washed_in)
        return after

    def _two_pools(
        self, plasma: Floats, cells: Floats, plasma_l: Floats, made: Floats, removal_l_h: Floats
    ) -> tuple[Floats, Floats]:
        """One trapezoidal step. Solute is made in the cells and removed from the plasma, so
        the plasma rebounds after a session. Solute arrays are (2, n_patients)."""
        half = STEP_H / 2
        cells_l = self._water_l * 2 / 3
        swap, out = half * _EXCHANGE * self._water_l, half * removal_l_h
        moved = swap * (cells - plasma)
        plasma_mass = (plasma_l - out) * plasma + moved
        cell_mass = cells_l * cells - moved + STEP_H * made
        plasma_term, cell_term = plasma_l + swap + out, cells_l + swap
        determinant = plasma_term * cell_term - swap**2
        return (
            (cell_term * plasma_mass + swap * cell_mass) / determinant,
            (swap * plasma_mass + plasma_term * cell_mass) / determinant,
        )

"""How many training stays held each kind of situation. It holds counts, and no patient's values."""

from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray

from renalcast.clinical.history import Floats, History
from renalcast.policy.chart import as_judged, merged_runs
from renalcast.policy.model import Policy, Process

# Fewer treated stays than this tell little of how doctors treat, or of what treatment does.
ENOUGH_TREATED_STAYS = 20
N_BINS = 65
# Bins are this wide: in standard deviations of a result, and in the logarithm of a run's hours
# and of its intensity. A stay counts in its own bins and their neighbours.
LEVEL_BIN, LENGTH_BIN, INTENSITY_BIN = 0.25, 0.25, 0.15
# A patient counts as left untreated after this share of the model's window.
WAIT_SHARE = 1 / 8


def _bins(values: Floats | float, width: float) -> NDArray[np.intp]:
    centred = np.rint(np.divide(values, width)) + N_BINS // 2
    return np.asarray(np.minimum(np.maximum(centred, 0), N_BINS - 1), dtype=np.intp)


def level_bins(policy: Policy, signal: int, linked: Floats | float) -> NDArray[np.intp]:
    return _bins((linked - policy.centres[signal]) / policy.spreads[signal], LEVEL_BIN)


def length_bins(hours: Floats | float) -> NDArray[np.intp]:
    return _bins(np.log(hours), LENGTH_BIN)


def intensity_bins(times_usual: Floats | float) -> NDArray[np.intp]:
    return _bins(np.log(times_usual), INTENSITY_BIN)


@dataclass(frozen=True)
class Experience:
    """Counts of stays, from sources that record treatment."""

    # All of them, and those treated: (2,).
    stays: Floats
    # Given each kind: (K,).
    treated: Floats
    # Then left untreated, by each signal's result: (S, bins).
    untreated_at: Floats
    # Started on each kind, and on it, by the main signal's result: (K, bins).
    treated_at: Floats
    # With a run of each kind of about this length, rest before it and intensity: (K, bins).
    lengths: Floats
    rests: Floats
    intensities: Floats

    @classmethod
    def none(cls, process: Process) -> "Experience":
        n_kinds, n_signals = len(process.layout.kinds), len(process.layout.signals)
        by_kind = np.zeros((4, n_kinds, N_BINS))
        return cls(np.zeros(2), np.zeros(n_kinds), np.zeros((n_signals, N_BINS)), *by_kind)

    @property
    def treated_stays(self) -> int:
        return int(self.stays[1])

    @property
    def knows_usual_care(self) -> bool:
        return self.treated_stays >= ENOUGH_TREATED_STAYS

    def arrays(self) -> dict[str, Floats]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __add__(self, other: "Experience") -> "Experience":
        theirs = other.arrays()
        return Experience(**{name: own + theirs[name] for name, own in self.arrays().items()})

    def typical_intensity(self, kind: int) -> float:
        """As a multiple of the recipe's usual one."""
        counts, logs = self.intensities[kind], (np.arange(N_BINS) - N_BINS // 2) * INTENSITY_BIN
        return round(float(np.exp(counts @ logs / max(counts.sum(), 1))), 2)

    def add(self, policy: Policy, history: History, last_h: float) -> None:
        """Count one stay, as far as `last_h`."""
        process = policy.process
        runs = [run for run in history.treatments if run.start_h < last_h]
        self.stays[:] += 1, bool(runs)
        self._add_waits(policy, history, last_h)
        main = history.series[process.vocabulary.main_signal].between(-np.inf, last_h)
        linked = process.layout.on_link_scale(as_judged(main), process.main)
        levels = level_bins(policy, process.main, linked)
        for name in {run.kind for run in runs}:
            kind, declared = process.layout.kinds.index(name), process.vocabulary.treatments[name]
            starts_h, ends_h = merged_runs(history, name)
            starts_h, ends_h = starts_h[starts_h < last_h], ends_h[starts_h < last_h]
            self.treated[kind] += 1
            before = main.hours.searchsorted(starts_h, "right") - 1
            during = starts_h.searchsorted(main.hours) > ends_h.searchsorted(main.hours)
            _count(self.treated_at[kind], np.append(levels[before[before >= 0]], levels[during]))
            lengths_h = (ends_h - starts_h)[ends_h > starts_h]
            _count(self.lengths[kind], length_bins(lengths_h))
            _count(self.rests[kind], length_bins(starts_h[1:] - ends_h[:-1]))
            usual = declared.usual_intensity
            ratios = [(run.intensity or usual) / usual for run in runs if run.kind == name]
            _count(self.intensities[kind], intensity_bins(np.array(ratios)))

    def _add_waits(self, policy: Policy, history: History, last_h: float) -> None:
        process = policy.process
        main_h = history.series[process.vocabulary.main_signal].between(-np.inf, last_h).hours
        starts_h = np.array([run.start_h for run in history.treatments])
        ends_h = np.sort([run.end_h for run in history.treatments])
        wait_h = WAIT_SHARE * process.layout.window_h
        for signal, name in enumerate(process.layout.signals):
            if (series := history.series.get(name)) is None:
                continue
            hours = series.hours
            untreated = starts_h.searchsorted(hours + wait_h) == ends_h.searchsorted(hours)
            values = as_judged(series)[untreated & (hours < main_h[-1])]
            linked = process.layout.on_link_scale(values, signal)
            _count(self.untreated_at[signal], level_bins(policy, signal, linked))


def _count(counts: Floats, own: NDArray[np.intp]) -> None:
    seen = np.zeros(N_BINS + 2, bool)
    seen[own + 1] = True
    counts += seen[:-2] | seen[1:-1] | seen[2:]

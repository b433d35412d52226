"""Refitting under hidden confounding, so that a request need not.

Two short refits start from the main fit, at opposite strengths and on the same batches. Their
difference cancels the drift they share, and gives how the parameters move per unit of strength.
"""

import copy
import math
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from renalcast.cgp.traces import Trace
from renalcast.checkpoints.checkpoint import Checkpoint
from renalcast.clinical.history import History
from renalcast.forecasts.encoding import dosing_of, encode
from renalcast.forecasts.intake.plans import cut, from_now
from renalcast.policy.confounding import Confounding, Hidden
from renalcast.training.fit import Fitting
from renalcast.training.windows import Windows

# The refits' strength, as a share of the largest. Far out, the response is no longer linear.
PROBE_SHARE = 0.25
# Patients on whom each kind's effect is compared between the refits.
SLOPE_PATIENTS = 24


class _ConfoundedWindows(Windows):
    def __init__(self, plain: Windows, confounding: Confounding) -> None:
        super().__init__(plain.cohorts, plain.places, plain.recipe)
        self.confounding, self.strength = confounding, 0.0
        self._hidden: dict[int, Hidden] = {}

    def trace(self, window: int) -> Trace:
        trace = super().trace(window)
        if window not in self._hidden:
            self._hidden[window] = self.confounding.hidden(self.history(window), trace)
        return self.confounding.confounded(trace, self._hidden[window], self.strength)


def parameter_drift(
    main: Fitting,
    confounding: Confounding,
    progress_file: Path | None,
    on_step: Callable[[int, int], None],
) -> Tensor:
    """On the priors' scales, per unit of strength. `main` has been run."""
    recipe = main.training.recipe
    steps = math.ceil(recipe.confounding.refit_share * recipe.training.steps)
    windows = _ConfoundedWindows(main.training, confounding)
    probe = PROBE_SHARE * confounding.largest
    deviations = []
    for done, strength in ((0, probe), (steps, -probe)):
        windows.strength = strength
        refit = Fitting(
            windows,
            Windows([], [], recipe),
            copy.deepcopy(main.parameters),
            max_steps=steps,
            seed=main.seed,
            processes=main.processes,
        )
        refit.run(
            progress_file and progress_file.with_stem(f"{progress_file.stem}-refit-{done}"),
            lambda step, done=done: on_step(done + step, 2 * steps),  # type: ignore[misc]
        )
        deviations.append(refit.parameters.deviation.detach())
    drift: Tensor = main.parameters.spread * (deviations[0] - deviations[1]) / (2 * probe)
    return drift.cpu()


@torch.no_grad()
def effect_slopes(checkpoint: Checkpoint, confounding: Confounding, windows: Windows) -> Tensor:
    """The share by which each kind's effect changes per unit of strength, by least squares over
    patients at the moment of a treatment: (K,).
    """
    vocabulary, layout = windows.vocabulary, windows.layout
    main, probe = layout.signals.index(vocabulary.main_signal), PROBE_SHARE * confounding.largest
    hours = np.linspace(0, min(layout.window_h / 4, layout.knots_h[-1]), 25)
    histories = _about_to_be_treated(windows)
    effects = np.zeros((2, len(layout.kinds), len(histories), len(hours)))
    for patient, history in enumerate(histories):
        trace = encode(history, vocabulary, layout).trace
        hidden = confounding.hidden(history, trace)
        for side, strength in enumerate((probe, -probe)):
            sampler = checkpoint.confounded_sampler(strength)
            reading = confounding.paths(sampler, trace, hidden, 0.0, [main]).at(main, hours)
            untreated = reading.under(trace.dosing).true()
            for kind, name in enumerate(layout.kinds):
                run = cut(from_now(name, history.treatments, vocabulary), float(hours[-1]))
                treated = reading.under(dosing_of((*history.treatments, run), vocabulary)).true()
                effects[side, kind, patient] = (treated - untreated).mean(1)
    middle, change = effects.mean(0), (effects[0] - effects[1]) / (2 * probe)
    return torch.from_numpy((middle * change).sum((1, 2)) / ((middle**2).sum((1, 2)) + 1e-12))


def _about_to_be_treated(windows: Windows) -> list[History]:
    """Histories that end on the last result before a treatment's start."""
    found = []
    main = windows.vocabulary.main_signal
    for window in np.random.default_rng(0).permutation(len(windows)).tolist():
        history = windows.history(window)
        results_h = history.series[main].hours
        starts_h = [run.start_h for run in history.treatments if run.start_h > results_h[0]]
        if starts_h:
            before = results_h.searchsorted(starts_h[len(starts_h) // 2]) - 1
            found.append(history.as_of(float(results_h[before])))
        if len(found) == SLOPE_PATIENTS:
            break
    return found

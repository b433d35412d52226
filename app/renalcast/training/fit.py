"""Fitting the outcome GP by mini-batch Adam, with early stopping on held-out people."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from renalcast.cgp.parameters import Parameters
from renalcast.cgp.prior import Prior
from renalcast.checkpoints.recipe import Recipe
from renalcast.training.objective import log_score
from renalcast.training.processes import Processes
from renalcast.training.windows import Windows

CHECK_EVERY_STEPS = 25
PATIENCE_STEPS = 150
MAX_HELD_OUT_WINDOWS = 384


@dataclass(frozen=True)
class Fit:
    values: dict[str, Tensor]
    steps: int
    best_step: int
    held_out_before: float | None
    held_out_after: float | None


class Fitting:
    """One run. Each batch depends on the seed and the step alone, so a run resumes exactly."""

    def __init__(
        self,
        recipe: Recipe,
        training: Windows,
        held_out: Windows,
        *,
        seed: int = 0,
        centres: Mapping[str, Tensor] | None = None,
        processes: Processes | None = None,
    ) -> None:
        self.settings, self.training, self.seed = recipe.training, training, seed
        self.processes = processes or Processes()
        self.parameters = Parameters(recipe.model, centres).to(self.processes.device)
        self.raw: Tensor = self.parameters.raw_deviation
        self.optimiser = torch.optim.Adam([self.raw], betas=(0.9, 0.99))
        checked = held_out.draw(MAX_HELD_OUT_WINDOWS, np.random.default_rng(seed))
        self.held_out = [held_out.trace(window) for window in checked]
        self.step = 0
        # The held-out score at each check, and the parameters at the best of them.
        self.scores: list[float] = []
        self.best = self.raw.detach().clone()

    def run(
        self, progress_file: Path | None = None, on_step: Callable[[int], None] = lambda _: None
    ) -> Fit:
        saved = progress_file.read_bytes() if progress_file and progress_file.exists() else None
        if saved := self.processes.from_leader(saved):
            self._resume(safetensors.torch.load(saved))
        else:
            self._check()
        while self.step < min(self.settings.steps, self._best_step + PATIENCE_STEPS):
            self._descend()
            if self.step % CHECK_EVERY_STEPS == 0 or self.step == self.settings.steps:
                self._check()
                if progress_file and self.processes.leads:
                    self._save(progress_file)
            on_step(self.step)
        with torch.no_grad():
            self.raw.copy_(self.best)
            values = {path: value.cpu() for path, value in self.parameters.values().items()}
        before, after = (self.scores[0], max(self.scores)) if self.scores else (None, None)
        return Fit(values, self.step, self._best_step, before, after)

    @property
    def _best_step(self) -> int:
        if not self.scores:
            return self.step
        return min(self.step, int(np.argmax(self.scores)) * CHECK_EVERY_STEPS)

    def _descend(self) -> None:
        settings, processes = self.settings, self.processes
        batch = self.training.draw(
            settings.batch_size, np.random.default_rng([self.seed, self.step])
        )
        traces = [self.training.trace(window) for window in processes.share(batch)]
        prior = Prior(self.training.layout, self.parameters.values())
        score = log_score(prior, traces, settings.signal_weights, self.training.condition)
        score = score / len(batch)
        score = score + self.parameters.log_prior() / (len(self.training) * processes.count)
        (gradient,) = torch.autograd.grad(-score, self.raw)
        self.raw.grad = processes.total(gradient)
        cooling = (1 + math.cos(math.pi * self.step / settings.steps)) / 2
        self.optimiser.param_groups[0]["lr"] = settings.learning_rate * cooling
        self.optimiser.step()
        self.step += 1

    @torch.no_grad()
    def _check(self) -> None:
        if self.held_out:
            prior = Prior(self.training.layout, self.parameters.values())
            score = log_score(
                prior, self.processes.share(self.held_out), self.settings.signal_weights
            )
            n_results = sum(len(trace.hours) for trace in self.held_out)
            self.scores.append(float(self.processes.total(score)) / n_results)
        if self._best_step == self.step:
            self.best = self.raw.detach().clone()

    def _save(self, path: Path) -> None:
        state = {"raw": self.raw.detach(), "best": self.best, **self.optimiser.state[self.raw]}
        state["scores"] = torch.tensor(self.scores, dtype=torch.float64)
        path.parent.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(".tmp")
        unfinished.write_bytes(safetensors.torch.save(state))
        unfinished.replace(path)

    @torch.no_grad()
    def _resume(self, state: dict[str, Tensor]) -> None:
        self.raw.copy_(state.pop("raw"))
        self.best.copy_(state.pop("best"))
        self.scores = state.pop("scores").tolist()
        self.step = int(state["step"])
        self.optimiser.load_state_dict({**self.optimiser.state_dict(), "state": {0: state}})

"""Fitting the outcome GP: by mini-batch Adam with early stopping, or by L-BFGS on one batch."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from renalcast.cgp.building import build_prior
from renalcast.cgp.parameters import Parameters
from renalcast.cgp.prior import Prior
from renalcast.policy.model import Policy
from renalcast.training.ahead import Origins, forecast_score
from renalcast.training.batches import Batch, in_chunks
from renalcast.training.objective import log_likelihood
from renalcast.training.processes import Processes
from renalcast.training.stopping import Kept
from renalcast.training.windows import Windows

CHECK_EVERY_STEPS = 50
PATIENCE_STEPS = 200
# Adam's own steps are too noisy to stop by, so the fit is their mean over about this share of them.
AVERAGED_SHARE = 0.15
# The held-out sample is at most this many batches.
HELD_OUT_BATCHES = 8

# What a killed run needs to resume. It is small, so it is saved at every step.
State = dict[str, Tensor]
Save = Callable[[State], None]


@dataclass(frozen=True)
class Fit:
    values: dict[str, Tensor]
    steps: int
    best_step: int
    held_out_before: float | None
    held_out_after: float | None


class Objective:
    """The mean likelihood of windows, plus the mean score of forecasts if the recipe has one."""

    def __init__(self, windows: Windows, policy: Policy | None, processes: Processes) -> None:
        recipe = windows.recipe
        self.recipe, self.windows, self.processes = recipe, windows, processes
        self.origins, self.prior_weight = None, recipe.training.prior_weight
        if policy and recipe.training.ahead:
            self.origins = Origins(windows, policy)
            self.prior_weight = recipe.training.ahead.prior_weight

    def sample(
        self, seed: Sequence[int], parts: int = 1, part: int = 0
    ) -> Callable[[Prior], Tensor]:
        """This process's share of the objective on one part of a random sample, a batch a part."""
        settings, generator = self.recipe.training, np.random.default_rng(seed)
        drawn = self.windows.draw(settings.batch_size * parts, generator)
        traces = [self.windows.trace(window) for window in self.processes.share(drawn[part::parts])]
        chunks = in_chunks(traces, lambda trace: trace, self.windows.layout)
        batches = [Batch(chunk, self.windows.layout, self.processes.device) for chunk in chunks]
        n_origins, origins = 0, []
        if self.origins and settings.ahead:
            n_origins = settings.ahead.batch_size * parts
            origins = self.origins.origins(
                self.processes.share(self.origins.draw(n_origins, generator)[part::parts])
            )

        def score(prior: Prior) -> Tensor:
            total: Tensor = prior.noise_variance.new_zeros(())
            for batch in batches:
                total = total + log_likelihood(prior, batch, self.recipe) / len(drawn)
            return (
                total + forecast_score(prior, origins, self.recipe) / n_origins
                if origins
                else total
            )

        return score


class Fitting:
    """One run. Each batch depends on the seed and the step alone, so a run resumes exactly."""

    def __init__(
        self,
        training: Windows,
        held_out: Windows,
        parameters: Parameters,
        *,
        max_steps: int,
        policy: Policy | None = None,
        seed: int = 0,
        processes: Processes | None = None,
    ) -> None:
        """Without a `policy` to weight by, the objective is the likelihood alone."""
        self.settings, self.training = training.recipe.training, training
        self.max_steps, self.seed = max_steps, seed
        self.processes = processes or Processes()
        self.parameters = parameters.to(self.processes.device)
        self.raw: Tensor = self.parameters.raw_deviation
        self.objective = Objective(training, policy, self.processes)
        checks = Objective(held_out, policy, self.processes)
        self.has_held_out = bool(held_out)
        self.held_out = [
            checks.sample([seed], HELD_OUT_BATCHES, n) for n in range(HELD_OUT_BATCHES)
        ]
        self.step = 0
        self.average = self.raw.detach().clone()
        self.kept = Kept.starting(self.raw, self._held_out_score(self.raw))

    def run(
        self, progress_file: Path | None = None, on_step: Callable[[int], None] = lambda _: None
    ) -> Fit:
        saved = progress_file.read_bytes() if progress_file and progress_file.exists() else None
        saved = self.processes.from_leader(saved)
        optimise = self._run_lbfgs if self.settings.optimiser == "lbfgs" else self._run_adam
        optimise(
            safetensors.torch.load(saved) if saved else {},
            partial(_save, progress_file if self.processes.leads else None),
            on_step,
        )
        with torch.no_grad():
            self.raw.copy_(self.kept.raw)
            values = {path: value.cpu() for path, value in self.parameters.values().items()}
        scores = self.kept.first_score, self.kept.score
        before, after = (float(score.sum()) if self.has_held_out else None for score in scores)
        return Fit(values, self.step, self.kept.step, before, after)

    def _run_lbfgs(self, saved: State, save: Save, on_step: Callable[[int], None]) -> None:
        """Its path depends only on the losses and gradients it met, so it resumes by replay."""
        score = self.objective.sample([self.seed])
        nothing, device = torch.empty(0), self.raw.device
        losses: list[Tensor] = list(saved.get("losses", nothing).to(device))
        gradients = list(saved.get("gradients", nothing).to(device))

        def loss() -> Tensor:
            if self.step == len(losses):
                losses.append(self._loss(score))
                gradients.append(self.raw.grad.clone())  # type: ignore[union-attr]
                save({"losses": torch.stack(losses), "gradients": torch.stack(gradients)})
            self.raw.grad = gradients[self.step].clone()
            self.step += 1
            on_step(min(self.step, self.max_steps))
            return losses[self.step - 1]

        torch.optim.LBFGS(
            [self.raw],
            max_iter=self.max_steps,
            max_eval=self.max_steps,
            tolerance_change=1e-7,
            line_search_fn="strong_wolfe",
        ).step(loss)  # type: ignore[no-untyped-call]
        self._check(self.raw)

    def _run_adam(self, saved: State, save: Save, on_step: Callable[[int], None]) -> None:
        adam = torch.optim.Adam([self.raw], betas=(0.9, 0.99))
        if saved:
            self._resume(saved, adam)
        patience = min(PATIENCE_STEPS, max(self.max_steps // 2, 2 * CHECK_EVERY_STEPS))
        while self.step < min(self.max_steps, self.kept.step + patience):
            self._loss(self.objective.sample([self.seed, self.step]))
            cooling = (1 + math.cos(math.pi * self.step / self.max_steps)) / 2
            adam.param_groups[0]["lr"] = self.settings.learning_rate * cooling
            adam.step()
            self.average.lerp_(self.raw.detach(), 1 / (1 + AVERAGED_SHARE * self.step))
            self.step += 1
            if self.step % CHECK_EVERY_STEPS == 0 or self.step == self.max_steps:
                self._check(self.average)
            save(self._state(adam))
            on_step(self.step)

    def _loss(self, score: Callable[[Prior], Tensor]) -> Tensor:
        """The negative objective over all processes. Its gradient is left on the parameters."""
        weight = self.objective.prior_weight / (len(self.training) * self.processes.count)
        loss = -score(self._prior()) - weight * self.parameters.log_prior()
        (gradient,) = torch.autograd.grad(loss, self.raw)
        self.raw.grad = self.processes.total(gradient)
        return self.processes.total(loss.detach())

    def _prior(self) -> Prior:
        return build_prior(self.training.layout, self.parameters.values())

    @torch.no_grad()
    def _held_out_score(self, candidate: Tensor) -> Tensor:
        current = self.raw.clone()
        self.raw.copy_(candidate)
        prior = self._prior()
        score = self.processes.total(torch.stack([part(prior) for part in self.held_out]))
        self.raw.copy_(current)
        return score

    def _check(self, candidate: Tensor) -> None:
        self.kept = self.kept.after(candidate, self.step, self._held_out_score(candidate))

    def _state(self, adam: torch.optim.Adam) -> State:
        kept = {f"kept.{name}": torch.as_tensor(value) for name, value in vars(self.kept).items()}
        return {"raw": self.raw.detach(), "average": self.average, **kept, **adam.state[self.raw]}

    @torch.no_grad()
    def _resume(self, state: State, adam: torch.optim.Adam) -> None:
        self.raw.copy_(state.pop("raw"))
        self.average.copy_(state.pop("average"))
        kept = {name: state.pop(f"kept.{name}").to(self.raw.device) for name in vars(self.kept)}
        self.kept = Kept(step=int(kept.pop("step")), **kept)
        self.step = int(state["step"])
        adam.load_state_dict({**adam.state_dict(), "state": {0: state}})


def _save(path: Path | None, state: State) -> None:
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(".tmp")
        unfinished.write_bytes(safetensors.torch.save(state))
        unfinished.replace(path)

"""Training beside textbook GPyTorch, and at ten times the stays.

    python -m benchmarks.training_speed [--traces 200]
    python -m benchmarks.training_speed --scale [--stays 5000] [--steps N]

The peer fits the `schulam` model with one ExactGP for each trace and class, by L-BFGS from the
same start, and is stopped as soon as it reaches our likelihood. Both use one thread.
"""

import argparse
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import gpytorch
import numpy as np
import polars as pl
import torch
from scipy.interpolate import BSpline
from torch import Tensor

from benchmarks.experiments.engine import as_cohort, without_refits
from benchmarks.experiments.results import table
from benchmarks.experiments.severity import DOSE_ACTS_H, Regime, as_tables, simulate_study
from benchmarks.importing_speed import measure
from renalcast.cgp.tuning import tune_process
from renalcast.checkpoints.checkpoint import OUTCOME, Checkpoint
from renalcast.checkpoints.recipe import Recipe, load_recipe
from renalcast.training.train import Options, train

# How far below our log likelihood the peer may stop, for each result.
TOLERANCE = 1e-3
RENALCAST = str(Path(sys.executable).with_name("renalcast"))


class TraceGP(gpytorch.models.ExactGP):
    """Inputs are the hour, then the features of the mean."""

    def __init__(self, inputs, values, likelihood, mean, kernel) -> None:
        super().__init__(inputs, values, likelihood)
        self.mean, self.kernel = mean, kernel

    def forward(self, inputs: Tensor) -> gpytorch.distributions.MultivariateNormal:
        return gpytorch.distributions.MultivariateNormal(
            self.mean(inputs[:, 1:]), self.kernel(inputs[:, :1])
        )


class ClassMean(gpytorch.means.Mean):
    def __init__(self, course: Tensor, dose_effect: torch.nn.Parameter) -> None:
        super().__init__()
        self.course, self.dose_effect = torch.nn.Parameter(course.clone()), dose_effect

    def forward(self, features: Tensor) -> Tensor:
        return features @ torch.cat([self.course, self.dose_effect])


class Textbook(torch.nn.Module):
    """The mixture at the parameter values of a `schulam` checkpoint."""

    def __init__(self, checkpoint: Checkpoint, traces: pl.DataFrame) -> None:
        super().__init__()
        values, spline = checkpoint.parameter_sets[OUTCOME], checkpoint.recipe.model.course
        self.log_odds = torch.nn.Parameter(values["class_log_odds.mean"].clone())
        dose_effect = torch.nn.Parameter(values["traits.dose_effect.mean"].clone())
        courses = torch.stack([values[f"signals.severity.course.{n}"] for n in range(spline.size)])
        means = [ClassMean(course, dose_effect) for course in courses.T]
        kernel = gpytorch.kernels.ScaleKernel(gpytorch.kernels.MaternKernel(nu=0.5)).double()
        kernel.outputscale = values["levels.0.loadings.severity"][0].square()
        kernel.base_kernel.lengthscale = values["levels.0.hours"]
        likelihood = gpytorch.likelihoods.GaussianLikelihood().double()
        likelihood.noise = values["signals.severity.noise"].square()
        self.shared = torch.nn.ModuleList([*means, kernel, likelihood])

        basis = BSpline(spline.knots_hours, np.eye(spline.size), spline.degree)
        self.gps = [
            [TraceGP(*inputs_and_values(trace, basis), likelihood, mean, kernel) for mean in means]
            for trace in traces.partition_by("patient_id")
        ]

    def log_likelihood(self) -> Tensor:
        by_class = [
            gp.likelihood(gp(*gp.train_inputs)).log_prob(gp.train_targets)
            for own in self.gps
            for gp in own
        ]
        by_trace = torch.stack(by_class).view(len(self.gps), -1) + self.log_odds.log_softmax(0)
        return by_trace.logsumexp(1).sum()


def inputs_and_values(trace: pl.DataFrame, basis: BSpline) -> tuple[Tensor, Tensor]:
    hours = trace["time_h"].to_numpy()
    since_h = hours[:, None] - hours[trace["treated"].to_numpy() == 1]
    dosed = ((since_h > 0) & (since_h <= DOSE_ACTS_H)).any(1)
    return torch.tensor(np.column_stack([hours, basis(hours), dosed])), trace["y"].to_torch()


class Reached(Exception):
    """Stops L-BFGS from inside its line search."""


def fit_textbook(recipe: Recipe, traces: pl.DataFrame, wanted: float) -> list[float]:
    """The log likelihood per result at each evaluation."""
    model = Textbook(Checkpoint.untrained(recipe), traces)
    optimiser = torch.optim.LBFGS(model.parameters(), max_iter=200, line_search_fn="strong_wolfe")
    reached = []

    def loss() -> Tensor:
        optimiser.zero_grad()
        per_result = model.log_likelihood() / len(traces)
        reached.append(per_result.item())
        if reached[-1] >= wanted:
            raise Reached
        (-per_result).backward()
        return -per_result

    with suppress(Reached):
        optimiser.step(loss)
    return reached


def against_textbook(count: int) -> str:
    recipe = load_recipe("schulam")
    traces = simulate_study(0, count, 1).training[Regime.A]
    cohort = as_cohort(as_tables(traces), recipe)
    options = Options(held_out_share=0)
    # Torch imports much of itself on an optimiser's first step, and Numba loads its code on the
    # first forecast. Neither is part of a fit.
    fit_textbook(recipe, traces.head(5), -np.inf)
    train(recipe, [cohort], options)

    began = time.process_time()
    checkpoint = train(without_refits(recipe), [cohort], options)
    fit_s = time.process_time() - began
    began = time.process_time()
    train(recipe, [cohort], options)
    whole_s = time.process_time() - began
    ours = Textbook(checkpoint, traces).log_likelihood().item() / len(traces)

    began = time.process_time()
    reached = fit_textbook(recipe, traces, ours - TOLERANCE)
    peer_s = time.process_time() - began
    timings = [
        (f"ExactGP per trace and class, {len(reached)} evaluations", peer_s, max(reached)),
        ("renalcast: that fit, and the doctors' policy", fit_s, ours),
        ("renalcast: with the sensitivity refits too", whole_s, ours),
    ]
    rows = [[name, f"{s:.2f}", f"{score:.4f}", f"{peer_s / s:.1f}"] for name, s, score in timings]
    header = [f"`schulam` on {count} traces", "CPU s", "Log likelihood per result", "Times faster"]
    return table(header, rows)


def at_scale(stays: int, steps: int | None) -> str:
    """Through the commands themselves, start-up included."""
    found = {}
    for count in (stays, 10 * stays):
        with tempfile.TemporaryDirectory() as scratch:
            ward, model = f"{scratch}/ward", f"{scratch}/model"
            measure(
                [RENALCAST, "simulate", "--out", ward, f"--stays={count}", "--no-counterfactuals"]
            )
            shortened = [f"--steps={steps}"] if steps else []
            found[count] = measure([RENALCAST, "train", ward, "--out", model, *shortened])
    rows = [
        [
            f"{count:,}",
            f"{wall_s:.0f}",
            f"{cpu_s:.0f}",
            f"{cpu_s / found[stays][1]:.1f}",
            f"{mb:.0f}",
        ]
        for count, (wall_s, cpu_s, mb) in found.items()
    ]
    return table(["`kidney`, stays", "Wall s", "CPU s", "Times the first", "Peak MB"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traces", type=int, default=200)
    parser.add_argument(
        "--scale", action="store_true", help="train `kidney` instead; takes minutes"
    )
    parser.add_argument("--stays", type=int, default=5000, help="the smaller cohort's size")
    parser.add_argument("--steps", type=int, help="default: the recipe's")
    arguments = parser.parse_args()
    tune_process()
    if arguments.scale:
        print(at_scale(arguments.stays, arguments.steps))
    else:
        print(against_textbook(arguments.traces))


if __name__ == "__main__":
    main()

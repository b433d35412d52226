"""An LSTM that reads the history in 6 h steps, and a second that reads the plan and predicts."""

import copy
from dataclasses import dataclass

import numpy as np
import polars as pl
import torch
from torch import Tensor, nn

from benchmarks.peers.features import (
    CLEARANCES,
    LABS,
    doses,
    history_features,
    plan_features,
    urine_rates,
)
from benchmarks.peers.task import PERCENTS, SIGNAL, Moment, Task, log_ratios, moments, predictions

STEP_H = 6
PAST_EDGES_H = np.arange(-192.0, 1, STEP_H)
CHANCES = torch.tensor(PERCENTS) / 100
# The width of the network, and the dropout on the summary of the history.
SHAPES = ((24, 0.1), (48, 0.1), (48, 0.5))
BATCH = 64
MAX_EPOCHS = 30
PATIENCE = 3


@dataclass(frozen=True)
class Sequences:
    """`past`, `summary` and `plan` have a row for each moment; the rest, one for each target."""

    past: Tensor
    summary: Tensor
    plan: Tensor
    moment: Tensor
    steps_ahead: Tensor
    # The plan as the trees see it, which is finer than a step.
    dosing: Tensor


class Network(nn.Module):
    def __init__(self, like: Sequences, width: int, summary_dropout: float) -> None:
        super().__init__()
        self.reader = nn.LSTM(like.past.shape[-1], width, batch_first=True)
        self.summary = nn.Sequential(
            nn.Dropout(summary_dropout), nn.Linear(like.summary.shape[-1], width), nn.Tanh()
        )
        self.writer = nn.LSTM(like.plan.shape[-1] + width, width, batch_first=True)
        self.head = nn.Sequential(
            nn.Linear(width + 1 + like.dosing.shape[-1], width),
            nn.SiLU(),
            nn.Linear(width, len(PERCENTS)),
        )
        self.dropout = nn.Dropout(0.1)

    def forward(self, data: Sequences, rows: Tensor) -> Tensor:
        """Quantiles of the log ratio for these targets: (rows, quantiles)."""
        chosen, position = data.moment[rows].unique(return_inverse=True)
        ahead = data.steps_ahead[rows]
        step = (ahead.ceil().long() - 1).clamp_min(0)
        _, state = self.reader(data.past[chosen])
        plan = data.plan[chosen, : int(step.max()) + 1]
        summary = self.dropout(self.summary(data.summary[chosen]))
        inputs = torch.cat([plan, summary[:, None].expand(-1, plan.shape[1], -1)], -1)
        states = self.dropout(self.writer(inputs, state)[0][position, step])
        changes = self.head(torch.cat([states, (ahead - step)[:, None], data.dosing[rows]], -1))
        return 0.3 * changes + 0.5 * (CHANCES - 0.5)


def lstm(task: Task) -> pl.DataFrame:
    """Chooses its shape and its epoch on the people kept back."""
    examples, tests = task.main_examples, task.main_tests
    asked = pl.concat([examples, tests], how="diagonal")
    data = _sequences(list(moments(task, asked)), len(examples))
    fits = [_fit(data, examples, shape) for shape in SHAPES]
    _, network = min(fits, key=lambda fit: fit[0])
    with torch.no_grad():
        found = network(data, torch.arange(len(examples), len(asked)))
    return predictions(tests, found.numpy())


def _fit(
    data: Sequences, examples: pl.DataFrame, shape: tuple[int, float]
) -> tuple[float, Network]:
    torch.manual_seed(0)
    outcomes = torch.tensor(log_ratios(examples), dtype=torch.float32)
    weights, validates = examples["weight"].to_torch().float(), examples["validates"].to_torch()
    network = Network(data, *shape)
    optimiser = torch.optim.AdamW(network.parameters(), 4e-3, weight_decay=0.05)
    # An average of the weights is steadier than the last step's, and scores better.
    averaged = torch.optim.swa_utils.AveragedModel(
        network, multi_avg_fn=torch.optim.swa_utils.get_ema_multi_avg_fn(0.98)
    ).eval()

    def loss(model: nn.Module, rows: Tensor) -> Tensor:
        misses = outcomes[rows, None] - model(data, rows)
        return (weights[rows, None] * misses * (CHANCES - (misses < 0).float())).mean()

    fitted, best, waited = (~validates).nonzero()[:, 0], (float("inf"), network), 0
    for _ in range(MAX_EPOCHS):
        batch_of = (torch.randperm(len(data.past)) // BATCH)[data.moment[fitted]]
        for batch in batch_of.unique():
            optimiser.zero_grad()
            loss(network, fitted[batch_of == batch]).backward()
            nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimiser.step()
            averaged.update_parameters(network)
        with torch.no_grad():
            score = float(loss(averaged, validates.nonzero()[:, 0]))
        waited += 1
        if score < best[0]:
            best, waited = (score, copy.deepcopy(averaged.module)), 0
        if waited == PATIENCE:
            break
    return best


def _sequences(asked: list[Moment], n_examples: int) -> Sequences:
    longest_h = max(moment.horizons_h.max() for moment in asked)
    edges_h = np.arange(0, longest_h + STEP_H, STEP_H)
    order = np.argsort([row for moment in asked for row in moment.rows])
    moment_of = np.repeat(np.arange(len(asked)), [len(moment.rows) for moment in asked])[order]
    summaries = np.array([history_features(moment.history) for moment in asked])
    planned = [plan_features(each.history, each.plan, each.horizons_h) for each in asked]
    dosing = np.log1p(np.vstack(planned)[order])
    arrays = {
        "past": np.array([_past(moment) for moment in asked]),
        "summary": _standardised(summaries, summaries[np.unique(moment_of[:n_examples])]),
        "plan": np.array([_dosed(moment.plan, edges_h[:-1], edges_h[1:]) for moment in asked]),
        "steps_ahead": np.concatenate([moment.horizons_h for moment in asked])[order] / STEP_H,
        "dosing": _standardised(dosing, dosing[:n_examples]),
    }
    tensors = {name: torch.tensor(array, dtype=torch.float32) for name, array in arrays.items()}
    return Sequences(moment=torch.tensor(moment_of), **tensors)


def _past(moment: Moment) -> np.ndarray:
    """Each step's latest result of each signal, whether it is new, urine and treatment."""
    history, columns = moment.history, []
    for name in LABS:
        series = history.series.get(name)
        if series is None:
            columns += [np.zeros(len(PAST_EDGES_H) - 1)] * 2
            continue
        counts = series.hours.searchsorted(PAST_EDGES_H, "right")
        relative = np.log(series.values / series.values[-1]) * (3 if name == SIGNAL else 2)
        columns += [relative[(counts[1:] - 1).clip(0)], np.diff(counts) > 0]
    urine = np.log(urine_rates(history, PAST_EDGES_H) + 0.1)
    dosed = _dosed(history.treatments, PAST_EDGES_H[:-1], PAST_EDGES_H[1:])
    return np.column_stack([*columns, np.nan_to_num(urine), ~np.isnan(urine), dosed])


def _dosed(runs: list, firsts_h: np.ndarray, lasts_h: np.ndarray) -> np.ndarray:
    shares = doses(runs, firsts_h, lasts_h) / STEP_H
    return np.column_stack([shares, shares @ CLEARANCES / 50])


def _standardised(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Columns scaled by those of `known`, beside flags for what is missing."""
    present = np.ma.masked_invalid(known)
    centre, spread = present.mean(0).filled(0), present.std(0).filled(1) + 1e-6
    return np.hstack([np.nan_to_num((values - centre) / spread).clip(-4, 4), np.isnan(values)])

"""What an experiment hands back: Markdown tables and line plots, each under a name."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import mannwhitneyu


@dataclass(frozen=True)
class Panel:
    title: str
    x_label: str
    y_label: str
    x: Sequence[float] | Sequence[str]
    lines: Mapping[str, ArrayLike]


@dataclass(frozen=True)
class Results:
    tables: dict[str, str]
    plots: dict[str, list[Panel]] = field(default_factory=dict)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def mean_and_sd(values: ArrayLike, digits: int = 3) -> str:
    """Over runs. One run has no spread to show."""
    values = np.atleast_1d(values)
    spread = f" ± {values.std(ddof=1):.{digits}f}" if len(values) > 1 else ""
    return f"{values.mean():.{digits}f}{spread}"


def auc(scores: np.ndarray, labels: np.ndarray) -> float:
    wins = mannwhitneyu(scores[labels], scores[~labels]).statistic
    return float(wins / (labels.sum() * (~labels).sum()))

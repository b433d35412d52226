"""Which parameters to keep, by their scores on held-out people."""

from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Kept:
    """The latest parameters that scored within one standard error of the best.

    Taking the very best would stop on the luck of a small sample. Each score is (parts,), one for
    each part of that sample, and their sum is the objective.
    """

    raw: Tensor
    step: int
    score: Tensor
    first_score: Tensor
    best_score: Tensor

    @classmethod
    def starting(cls, raw: Tensor, score: Tensor) -> "Kept":
        return cls(raw.detach().clone(), 0, score, score.clone(), score.clone())

    def after(self, raw: Tensor, step: int, score: Tensor) -> "Kept":
        gains = score - self.best_score
        if not gains.sum() >= -gains.std() * len(gains) ** 0.5:
            return self
        best_score = score.clone() if gains.sum() > 0 else self.best_score
        return Kept(raw.detach().clone(), step, score, self.first_score, best_score)

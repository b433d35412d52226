"""A fitted model, ready to forecast with."""

import hashlib
import json
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from renalcast.cgp.parameters import Parameters
from renalcast.cgp.prior import Prior
from renalcast.cgp.sampling import Sampler
from renalcast.checkpoints.manifest import Manifest
from renalcast.checkpoints.recipe import Recipe

OUTCOME = "outcome"
ParameterSets = Mapping[str, Mapping[str, Tensor]]


class Checkpoint:
    """A manifest and named sets of parameters, of which `outcome` is the GP's.

    The weights embed the manifest, so their SHA-256 identifies everything behind an answer.
    """

    def __init__(
        self,
        manifest: Manifest,
        parameter_sets: ParameterSets,
        *,
        weights: bytes | None = None,
        card: str = "",
        path: Path | None = None,
    ) -> None:
        self.manifest = manifest
        self.parameter_sets = parameter_sets
        self.weights = weights or _serialise(manifest, parameter_sets)
        self.card = card
        self.path = path
        self.recipe = manifest.recipe
        self.name = manifest.recipe.name
        self.sha256 = hashlib.sha256(self.weights).hexdigest()
        self.version = self.sha256[:12]

    @classmethod
    def untrained(cls, recipe: Recipe) -> "Checkpoint":
        """The recipe's priors as they stand."""
        with torch.no_grad():
            return cls(Manifest(recipe=recipe), {OUTCOME: Parameters(recipe.model).values()})

    @cached_property
    def sampler(self) -> Sampler:
        return Sampler(Prior(self.recipe.layout(), self.parameter_sets[OUTCOME]))

    @property
    def failed_cases(self) -> list[str]:
        return [case.name for case in self.manifest.cases if not case.passed]

    def describe(self) -> dict[str, Any]:
        vocabulary = self.recipe.vocabulary.model_dump(mode="json")
        return {
            "name": self.name,
            "version": self.version,
            "sha256": self.sha256,
            "description": self.recipe.description,
            "main_signal": vocabulary["main_signal"],
            "signals": vocabulary["signals"],
            "treatments": vocabulary["treatments"],
            "window_hours": vocabulary["window_hours"],
            "data": [cohort.model_dump(mode="json") for cohort in self.manifest.data],
            "cases_run": len(self.manifest.cases),
            "failed_cases": self.failed_cases,
        }


def _serialise(manifest: Manifest, parameter_sets: ParameterSets) -> bytes:
    tensors = {
        f"{name}/{path}": value.detach().cpu().clone().contiguous()
        for name, values in parameter_sets.items()
        for path, value in values.items()
    }
    stated = manifest.model_dump(mode="json")
    # Only what the recipe said, so that it reads as it was written.
    stated["recipe"] = manifest.recipe.model_dump(mode="json", exclude_unset=True)
    return safetensors.torch.save(tensors, {"manifest": json.dumps(stated)})

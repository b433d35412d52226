"""A fitted model, ready to forecast with."""

import hashlib
import json
from collections.abc import Mapping
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from renalcast.cgp.building import build_prior
from renalcast.cgp.layout import Floats
from renalcast.cgp.parameters import Parameters
from renalcast.cgp.sampling import Sampler
from renalcast.checkpoints.manifest import Manifest
from renalcast.checkpoints.recipe import Recipe
from renalcast.policy.confounding import Confounding
from renalcast.policy.experience import Experience
from renalcast.policy.model import Policy, Process

OUTCOME, POLICY, EXPERIENCE, CONFOUNDING = "outcome", "policy", "experience", "confounding"
# Samplers kept for strengths of confounding that were asked for.
SAMPLERS_KEPT = 16
ParameterSets = Mapping[str, Mapping[str, Tensor]]


class Checkpoint:
    """A manifest and named sets of parameters, of which `outcome` is the GP's.

    Training adds `policy` and `experience`. With enough treated stays it also adds `confounding`:
    per unit of strength, the `drift` of the GP's parameters and the `slopes` of each kind's effect.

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
        self.confounded_sampler = lru_cache(SAMPLERS_KEPT)(self._confounded_sampler)

    @classmethod
    def untrained(cls, recipe: Recipe) -> "Checkpoint":
        """The recipe's priors as they stand."""
        with torch.no_grad():
            return cls(Manifest(recipe=recipe), {OUTCOME: Parameters(recipe.model).values()})

    @cached_property
    def sampler(self) -> Sampler:
        return Sampler(build_prior(self.recipe.layout(), self.parameter_sets[OUTCOME]))

    @cached_property
    def policy(self) -> Policy | None:
        if POLICY not in self.parameter_sets:
            return None
        return Policy(self._process, **self._arrays(POLICY))

    @cached_property
    def experience(self) -> Experience:
        if EXPERIENCE not in self.parameter_sets:
            return Experience.none(self._process)
        return Experience(**self._arrays(EXPERIENCE))

    @cached_property
    def confounding(self) -> Confounding | None:
        return Confounding(self.recipe.confounding, self.policy) if self.policy else None

    @cached_property
    def effect_slopes(self) -> dict[str, float]:
        """The share by which each kind's learned effect changes per unit of strength."""
        if "slopes" not in self.parameter_sets.get(CONFOUNDING, {}):
            return {}
        slopes = self.parameter_sets[CONFOUNDING]["slopes"].tolist()
        return dict(zip(self.recipe.vocabulary.treatments, slopes, strict=True))

    def _confounded_sampler(self, strength: float) -> Sampler:
        """The model as it would have been fitted, knowing of confounding of this strength."""
        if not strength or CONFOUNDING not in self.parameter_sets:
            return self.sampler
        with torch.no_grad():
            parameters = Parameters(self.recipe.model, self.parameter_sets[OUTCOME])
            parameters.centre += strength * self.parameter_sets[CONFOUNDING]["drift"]
            return Sampler(build_prior(self.sampler.prior.layout, parameters.values()))

    @property
    def _process(self) -> Process:
        return Process(self.recipe.vocabulary, self.sampler.prior.layout)

    def _arrays(self, name: str) -> dict[str, Floats]:
        return {key: value.numpy() for key, value in self.parameter_sets[name].items()}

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
            "data": [
                cohort.model_dump(mode="json", exclude={"marks"}) for cohort in self.manifest.data
            ],
            "treated_stays": self.experience.treated_stays,
            "usual_care": self.experience.knows_usual_care,
            "cases_run": len(self.manifest.cases),
            "failed_cases": self.failed_cases,
        }


def policy_sets(policy: Policy, experience: Experience) -> dict[str, dict[str, Tensor]]:
    names = ("centres", "spreads", "coefficients", "correlations")
    return {
        POLICY: {name: torch.as_tensor(getattr(policy, name)) for name in names},
        EXPERIENCE: {name: torch.from_numpy(own) for name, own in experience.arrays().items()},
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

"""The one use case. Every door, and evaluation too, forecasts through here."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from renalcast.cgp.paths import Paths
from renalcast.cgp.posterior import Conditioning
from renalcast.cgp.traces import Traces, in_chunks
from renalcast.checkpoints.checkpoint import Checkpoint
from renalcast.clinical.kidneys import about_kidneys
from renalcast.clinical.plans import Plan
from renalcast.errors import InvalidRequest, RenalcastError
from renalcast.forecasts.adaptive import follow, signals_read, treatment_outlook
from renalcast.forecasts.answer import Answer, Contrast, PlanForecast, ScheduledTreatment, Support
from renalcast.forecasts.assessment import REFERENCE_HOURS, assess
from renalcast.forecasts.encoding import Encoded, encode
from renalcast.forecasts.futures import Futures
from renalcast.forecasts.intake import Case, read_request
from renalcast.forecasts.outlook import kidney_outlook
from renalcast.forecasts.request import ForecastRequest, SensitivityOptions
from renalcast.forecasts.rules import require_affordable
from renalcast.forecasts.sensitivity import Analysis, is_analysable, require_analysable
from renalcast.forecasts.summaries import dangers, exceedance, trajectory
from renalcast.forecasts.support import support
from renalcast.forecasts.suspects import without_suspects
from renalcast.forecasts.usual_care import require_known_care
from renalcast.forecasts.warnings import cautions

NOTICE = "Research use only. Not validated for patient care."
# About how many times over the full sensitivity analysis follows each plan.
FULL_ANALYSIS_PASSES = 6


@dataclass(frozen=True, slots=True)
class _Patient:
    position: int
    case: Case
    encoded: Encoded
    sensitivity: SensitivityOptions | None


def forecast(checkpoint: Checkpoint, request: ForecastRequest) -> Answer:
    (answer,) = forecast_many(checkpoint, [request])
    if isinstance(answer, RenalcastError):
        raise answer
    return answer


def forecast_many(
    checkpoint: Checkpoint, requests: Sequence[ForecastRequest]
) -> list[Answer | RenalcastError]:
    """The numbers of single forecasts, with the maths batched. A bad request fails alone."""
    vocabulary, layout = checkpoint.recipe.vocabulary, checkpoint.sampler.prior.layout
    results: dict[int, Answer | RenalcastError] = {}
    patients = []
    for position, request in enumerate(requests):
        try:
            case = read_request(request, vocabulary)
            _require_answerable(checkpoint, case, request.sensitivity)
            encoded = encode(case.history, vocabulary, layout)
            patients.append(_Patient(position, case, encoded, request.sensitivity))
        except RenalcastError as error:
            results[position] = error
    with torch.inference_mode():
        for chunk in in_chunks(patients, lambda patient: patient.encoded.trace):
            results |= _answer_or_refuse(checkpoint, chunk)
    return [results[position] for position in range(len(requests))]


def _require_answerable(
    checkpoint: Checkpoint, case: Case, sensitivity: SensitivityOptions | None
) -> None:
    require_known_care(checkpoint, case)
    require_affordable(case, FULL_ANALYSIS_PASSES if sensitivity else 1)
    if sensitivity:
        require_analysable(checkpoint, case, sensitivity)


def _answer_or_refuse(
    checkpoint: Checkpoint, patients: list[_Patient]
) -> dict[int, Answer | RenalcastError]:
    try:
        return dict(_answer_together(checkpoint, patients))
    except (torch.linalg.LinAlgError, FloatingPointError):  # type: ignore[attr-defined]
        if len(patients) > 1:
            alone = (_answer_or_refuse(checkpoint, [patient]) for patient in patients)
            return {position: result for found in alone for position, result in found.items()}
        problem = "these results and treatments are beyond what the model can follow; check them"
        return {patients[0].position: InvalidRequest("history", problem)}


def _answer_together(checkpoint: Checkpoint, patients: list[_Patient]) -> dict[int, Answer]:
    sampler = checkpoint.sampler
    names = sampler.prior.layout.signals
    batch = Traces([patient.encoded.trace for patient in patients], sampler.prior.layout)
    conditioning = Conditioning(sampler.prior, batch)
    posterior = conditioning.posterior()
    needed = {name for patient in patients for name in _signals_needed(checkpoint, patient.case)}
    all_paths = sampler.draw(conditioning, posterior, sorted(map(names.index, needed)))
    set_aside = batch.present_array & ~posterior.used.numpy()

    answers = {}
    for patient, paths, rows in zip(patients, all_paths, set_aside, strict=True):
        encoded = patient.encoded
        suspects = [
            (names[encoded.trace.signals[row]], int(encoded.sources[row]))
            for row in np.flatnonzero(rows)
        ]
        answers[patient.position] = _answer(checkpoint, patient, paths, suspects)
    return answers


def _signals_needed(checkpoint: Checkpoint, case: Case) -> set[str]:
    vocabulary = checkpoint.recipe.vocabulary
    watched = {
        name
        for name, signal in vocabulary.signals.items()
        if case.data_used["results"].get(name)
        and (signal.danger_above, signal.danger_below) != (None, None)
    }
    return {vocabulary.main_signal, *case.signals, *watched, *signals_read(case)}


def _answer(
    checkpoint: Checkpoint, patient: _Patient, paths: Paths, suspects: list[tuple[str, int]]
) -> Answer:
    vocabulary = checkpoint.recipe.vocabulary
    warnings = cautions(patient.case, vocabulary)
    case, doubts = without_suspects(patient.case, suspects)
    thinned = [
        f"Dense {name} results are represented by the median one of each stretch, and the latest."
        for name in patient.encoded.thinned
    ]
    kidneys = about_kidneys(vocabulary)
    until_h = max(case.hours.max(), REFERENCE_HOURS if kidneys else 0.0)
    futures = Futures(
        paths, case.history, vocabulary, case.hours, until_h, partial(follow, checkpoint, case)
    )
    contrasts = [_contrast(futures, case, plan, case.plans[0]) for plan in case.plans[1:]]
    if contrasts and checkpoint.confounding and is_analysable(checkpoint):
        analysis = Analysis(checkpoint, checkpoint.confounding, case, patient.sensitivity)
        found = analysis.of(contrasts, futures, patient.encoded.trace)
        for contrast, sensitivity in zip(contrasts, found, strict=True):
            contrast["sensitivity"] = sensitivity
    planned = zip(case.plans, case.schedules, support(checkpoint, case, futures), strict=True)
    return {
        "id": str(uuid.uuid4()),
        "as_of": case.as_of.isoformat().replace("+00:00", "Z"),
        "model": {
            "name": checkpoint.name,
            "version": checkpoint.version,
            "sha256": checkpoint.sha256,
        },
        "hours": case.hours.tolist(),
        "plans": [_plan_forecast(futures, case, *each) for each in planned],
        "contrasts": contrasts,
        "assessment": assess(case, kidney_outlook(futures, case)) if kidneys else {},
        "data_used": {**case.data_used, "assumed": case.data_used["assumed"] + thinned},
        "ignored": case.ignored,
        "warnings": warnings + doubts,
        "notice": NOTICE,
    }


def _plan_forecast(
    futures: Futures, case: Case, plan: Plan, schedule: list[ScheduledTreatment], seen: Support
) -> PlanForecast:
    found: PlanForecast = {
        "name": plan.name,
        "schedule": schedule,
        "signals": {
            name: {
                **trajectory(
                    futures.measured(plan, name, case.hours), case.levels, case.display[name]
                ),
                "exceedance": [
                    exceedance(futures, plan, threshold, case.hours)
                    for threshold in case.thresholds
                    if threshold.signal == name
                ],
            }
            for name in case.signals
        },
        "dangers": dangers(futures, plan, case, float(case.hours.max())),
        "support": seen,
    }
    if plan.rules or plan.usual_care:
        found["treatment"] = treatment_outlook(futures.given(plan), case.hours)
    return found


def _contrast(futures: Futures, case: Case, plan: Plan, versus: Plan) -> Contrast:
    signals = {}
    for name in case.signals:
        difference = futures.difference(plan, versus, name, case.hours)
        signals[name] = trajectory(difference, case.levels, case.display[name])
    return {"plan": plan.name, "versus": versus.name, "signals": signals}

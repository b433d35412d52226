"""An evaluation in plain sentences. Each is worded from the figures, whichever way they fall."""

from renalcast.evaluation import assumptions
from renalcast.evaluation.bootstrap import Figure
from renalcast.evaluation.cells import ALL, Cell
from renalcast.evaluation.results import Evaluation, ModelScores
from renalcast.evaluation.tables import SUBGROUPS, entry, label, main_cells, overall

# A 90% band that surely holds fewer results than this misleads.
LEAST_COVERAGE = 0.86
FEW_PEOPLE = 30


def summary(model: ModelScores) -> list[str]:
    everyone, unit = main_cells(model, [ALL])[0].figures, model.units[model.main_signal]
    ratio, coverage = everyone["mae_over_last_value"], entry(everyone["coverage_90"], percent=True)
    return [
        f"Forecasts of {model.main_signal} were out by {entry(everyone['mae']).value} {unit} on "
        f"average, against {entry(everyone['last_value_mae']).value} for assuming no change: "
        f"a ratio of {entry(ratio)}, {_verdict(ratio, 'the model')}.",
        f"The band meant to hold 90% of results held {coverage}.",
    ]


def comparison(evaluation: Evaluation) -> str:
    first, second = (f"{model.name} {model.version}" for model in evaluation.models)
    ratio = evaluation.comparison[0].figures["crps_ratio"]
    return (
        f"On the same results, the CRPS of {second} is {entry(ratio)} times that of {first}, "
        f"{_verdict(ratio, second)}."
    )


def concerns(model: ModelScores) -> list[str]:
    groups = overall(main_cells(model, (ALL, "ill", "treated", *SUBGROUPS)))
    narrow = [cell for cell in groups if _is_below(cell.figures["coverage_90"], LEAST_COVERAGE)]
    worse = [cell for cell in groups if (cell.figures["mae_over_last_value"].lower or 0) > 1]
    treated = sum(cell.people for cell in groups if cell.level == "treated")
    found = []
    if narrow and narrow[0].group == ALL:
        found.append("The 90% band is too narrow in this cohort as a whole.")
    elif narrow:
        found.append(f"The 90% band is too narrow for: {_listed(narrow)}.")
    if worse:
        found.append(f"The last value does better than the model for: {_listed(worse)}.")
    if model.people < FEW_PEOPLE:
        found.append(f"People scored: only {model.people}. Every figure here is uncertain.")
    if treated < FEW_PEOPLE:
        found.append(
            f"Treated people scored: {treated}. Too few to validate forecasts under treatment."
        )
    if model.assumptions.measurement_times.depend_on_the_unseen:
        found.append("The timing of results seems to depend on something that the chart lacks.")
    return found


def overlap(model: ModelScores) -> str:
    share = entry(model.assumptions.overlap.open_share, percent=True)
    return (
        f"Overlap: at {share} of forecasts, changing treatment within {assumptions.DECISION_H:g} h "
        "and leaving it both had a chance of 5% or more. Elsewhere, this cohort tests only one."
    )


def measurement_times(model: ModelScores) -> str:
    found = model.assumptions.measurement_times
    verdict = "No clear sign that timing depends on what was not yet seen."
    if found.depend_on_the_unseen:
        verdict = (
            "Timing seems to depend on what was not yet seen, which the model assumes it does not."
        )
    return (
        f"Measurement times: over {found.results:,} results, being drawn sooner than the chart "
        f"explains correlates {entry(found.with_higher_result)} with being above the forecast, and "
        f"{entry(found.with_larger_surprise)} with being far from it. {verdict}"
    )


def weights(model: ModelScores) -> str:
    found = model.assumptions.weights
    return (
        f"Weights: {found.results_cut_off:,} results followed a change of treatment and are cut "
        f"off. The other {found.results_kept:,} count as {found.effective_results:,} of equal "
        f"weight; {found.capped:,} reached the cap of {assumptions.MAX_WEIGHT:g}."
    )


def of_assumptions(model: ModelScores) -> list[str]:
    return [overlap(model), measurement_times(model), weights(model)]


def _verdict(ratio: Figure, contender: str) -> str:
    if _is_below(ratio, 1):
        return f"so {contender} is the better"
    if (ratio.lower or 0) > 1:
        return f"so {contender} is the worse"
    return "which does not tell the two apart"


def _is_below(figure: Figure, level: float) -> bool:
    return figure.upper is not None and figure.upper < level


def _listed(cells: list[Cell]) -> str:
    return ", ".join("all patients" if cell.group == ALL else label(cell) for cell in cells)

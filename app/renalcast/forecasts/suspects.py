"""Results that the model set aside because all the others make them incredible."""

from dataclasses import replace

from renalcast.forecasts.answer import Caution, Ignored
from renalcast.forecasts.intake import Case


def without_suspects(case: Case, suspects: list[tuple[str, int]]) -> tuple[Case, list[Caution]]:
    """`suspects` are (signal, index in its series). Each is listed, and named in a warning."""
    if not suspects:
        return case, []
    series, counts = dict(case.history.series), dict(case.data_used["results"])
    ignored: list[Ignored] = []
    warnings: list[Caution] = []
    for name, index in suspects:
        own, path = case.history.series[name], case.paths[name][index]
        result = f"The {name} of {case.display[name].say(own.values[index])}"
        advice = "It may be a mislabelled or diluted sample."
        if index == len(own) - 1:
            advice += " It is the latest, so repeat it: if it is real, this forecast is wrong."
        message = (
            f"{result} taken {abs(own.hours[index]):.1f} h before as_of ({path}) fits none of the "
            f"other results and was set aside. {advice}"
        )
        warnings.append({"code": "suspect-result", "message": message})
        ignored.append({"path": path, "reason": "an outlier that fits none of the other results"})
        counts[name] -= 1
    for name in {name for name, _ in suspects}:
        own, indices = series[name], [index for signal, index in suspects if signal == name]
        series[name] = own.without(indices)
    main = case.vocabulary.main_signal
    sent = case.history.series[main]
    cleaned = replace(
        case,
        history=replace(case.history, series={name: own for name, own in series.items() if own}),
        ignored=[*case.ignored, *ignored],
        data_used={**case.data_used, "results": counts},
        before_doubt=sent if (main, len(sent) - 1) in suspects else None,
    )
    return cleaned, warnings

"""A file that was dropped on the page, turned into a request that its forms can hold."""

from datetime import UTC, datetime
from typing import Any

from renalcast.clinical.vocabulary import Vocabulary
from renalcast.fhir.codes import CodeTable
from renalcast.fhir.request import BundleRequest, NothingToForecast, last_result_time, read_bundle
from renalcast.fhir.snapshot import Snapshot
from renalcast.forecasts.request import ForecastRequest, parse_request


def open_request(content: bytes) -> dict[str, Any]:
    return {"request": _editable(parse_request(content))}


def open_bundle(body: BundleRequest, vocabulary: Vocabulary, codes: CodeTable) -> dict[str, Any]:
    """A chart that is not current opens at its last result, unless the file says when."""
    try:
        return _read(body, vocabulary, codes)
    except NothingToForecast:
        if body.as_of or not (last := last_result_time(body, vocabulary, codes)):
            raise
    return _read(body.model_copy(update={"as_of": last}), vocabulary, codes)


def _read(body: BundleRequest, vocabulary: Vocabulary, codes: CodeTable) -> dict[str, Any]:
    reading = read_bundle(body.model_copy(update={"no_dialysis": True}), vocabulary, codes)
    snapshot = reading.snapshot
    return {
        "request": _editable(reading.request),
        "leftOut": reading.ignored,
        "warnings": [
            warning
            for warning in reading.warnings
            if body.no_dialysis or warning["code"] != "dialysis-on-chart"
        ],
        # Silence is not "none": the page asks before it forecasts.
        "isSilentOnDialysis": not snapshot.has_recent_dialysis and not body.no_dialysis,
        "earliestMs": _earliest_ms(snapshot),
    }


def _earliest_ms(snapshot: Snapshot) -> float | None:
    """How far back "now" may go before untimed dialysis, which the request omits, matters."""
    ends = [each.last for each in snapshot.dialysis.untimed if each.last < snapshot.window_start]
    window_s = snapshot.as_of.timestamp() - snapshot.window_start
    return 1000 * (max(ends) + window_s) if ends else None


def _editable(request: ForecastRequest) -> dict[str, Any]:
    as_of = request.as_of or datetime.now(UTC).replace(microsecond=0)
    stated = request.model_dump(mode="json", by_alias=True, exclude_unset=True)
    stated["history"]["measurements"].sort(key=lambda each: datetime.fromisoformat(each["time"]))
    return stated | {"as_of": as_of.isoformat()}

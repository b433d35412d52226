"""From a Bundle and options to the native request, with an account of what was left out."""

import re
from codecs import BOM_UTF8
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Any

import orjson
from pydantic import SkipValidation

from renalcast.clinical.vocabulary import Vocabulary
from renalcast.errors import InvalidRequest
from renalcast.fhir.chart import Chart, read_chart
from renalcast.fhir.codes import SITE_TABLE_VARIABLE, UNLISTED_TEST, CodeTable, load_codes
from renalcast.fhir.elements import HOUR, text
from renalcast.fhir.entries import Collector
from renalcast.fhir.omissions import AFTER_AS_OF, Omission
from renalcast.fhir.snapshot import Snapshot, take_snapshot
from renalcast.fhir.warnings import chart_cautions
from renalcast.forecasts.answer import Answer, Caution, Ignored
from renalcast.forecasts.fields import Flag, parse_body
from renalcast.forecasts.request import (
    ForecastOptions,
    ForecastRequest,
    PatientDetails,
    parse_request,
)

_NATIVE_PATH = re.compile(r"history\.(measurements|treatments)\[(\d+)\]")
_PLAIN_ID = re.compile(r"[^\x00]{1,200}")
_MAX_REASONS = 4


class NothingToForecast(InvalidRequest):
    """The chart is sound, but not one that the model can forecast from."""

    def __init__(self, field: str, plain_cause: str, advice: str = "") -> None:
        super().__init__(field, plain_cause + advice)
        # Without the advice, which is for an engineer.
        self.plain_cause = plain_cause


class BundleRequest(ForecastOptions):
    """A FHIR R4 Bundle in place of `history`, and the plans to compare."""

    bundle: Annotated[dict[str, Any], SkipValidation]
    """One patient's Patient, Observation, Procedure, Condition and Encounter resources."""
    no_dialysis: Flag = False
    """Confirms that there was no recent dialysis. Needed when the Bundle holds none."""
    patient: PatientDetails | None = None
    """Adds to or replaces what the Bundle says. `id` picks one patient out of several."""


@dataclass(frozen=True, slots=True)
class Reading:
    """The native request that a chart became."""

    request: ForecastRequest
    ignored: list[Ignored]
    warnings: list[Caution]
    snapshot: Snapshot

    def amend(self, answer: Answer) -> Answer:
        """The answer with this reading's notes, and its own paths pointing at the resources."""
        amended = answer.copy()
        amended["ignored"] = [*self.ignored, *map(self._traced, answer["ignored"])]
        # The chart's warning knows of a newer entry than the request holds.
        own = {warning["code"] for warning in self.warnings} & {"high-potassium"}
        others = [self._reworded(each) for each in answer["warnings"] if each["code"] not in own]
        warnings = [*others, *self.warnings]
        amended["warnings"] = sorted(warnings, key=lambda each: each["code"] != "high-potassium")
        return amended

    def _traced(self, ignored: Ignored) -> Ignored:
        if not (found := _NATIVE_PATH.match(ignored["path"])):
            return ignored
        return self._source(found, ignored["reason"]).as_ignored()

    def _reworded(self, warning: Caution) -> Caution:
        message = _NATIVE_PATH.sub(lambda found: self._source(found).location, warning["message"])
        return {"code": warning["code"], "message": message}

    def _source(self, native_path: re.Match[str], reason: str = "") -> Omission:
        index = int(native_path[2])
        if native_path[1] == "measurements":
            return self.snapshot.results[index].omitted(reason)
        return Omission(self.snapshot.dialysis.runs[index].entry, reason)


def parse_bundle_request(data: bytes | dict[str, Any]) -> BundleRequest:
    """Checks the options. The Bundle is not validated: only what is needed of it is read."""
    try:
        document = orjson.loads(data.removeprefix(BOM_UTF8)) if isinstance(data, bytes) else data
    except orjson.JSONDecodeError as error:
        raise InvalidRequest("body", f"is not valid JSON ({error})") from None
    if isinstance(document, dict) and "resourceType" in document:
        raise InvalidRequest("bundle", 'is required; send the Bundle as {"bundle": ...}')
    body = parse_body(BundleRequest, document)
    found = body.bundle.get("resourceType") if isinstance(body.bundle, dict) else None
    if found != "Bundle":
        what = f"has resourceType {found}" if found in ("Observation", "Patient") else "is not one"
        raise InvalidRequest(
            "bundle",
            f"must be a FHIR Bundle, but {what}; list each resource as an entry of "
            '{"resourceType": "Bundle", "entry": [{"resource": ...}]}',
        )
    return body


def read_bundle(
    body: BundleRequest, vocabulary: Vocabulary, codes: CodeTable | None = None
) -> Reading:
    """Raises `InvalidRequest`, with the cause, where no honest request can be made of it."""
    collected = _collected(body, codes)
    snapshot = snapshot_for(_chart(body, collected), body, vocabulary, body.patient)
    reading = to_request(snapshot, body, body.patient, no_dialysis=body.no_dialysis)
    if not snapshot.has_recent_dialysis and not body.no_dialysis:
        codes_seen = {warning["code"] for warning in reading.warnings}
        unknown = "unknown-dialysis-code" in codes_seen
        raise InvalidRequest(
            "no_dialysis",
            f"the Bundle holds no dialysis in the {vocabulary.window_hours:g} h up to as_of"
            + (", apart from Procedures whose codes are not in the code table" if unknown else "")
            + '; add its Procedures, or if there was none, say so with "no_dialysis": true',
        )
    collected.release_observations()
    return reading


def last_result_time(
    body: BundleRequest, vocabulary: Vocabulary, codes: CodeTable | None = None
) -> datetime | None:
    """When the main signal was last measured: a "now" for a chart whose dates are not today's."""
    chart = _chart(body, _collected(body, codes))
    usable = (r for r in chart.results if r.signal == vocabulary.main_signal and not r.flaw)
    last = max((result.moment.last for result in usable if result.moment), default=None)
    return None if last is None else datetime.fromtimestamp(last, chart.zone)


def _collected(body: BundleRequest, codes: CodeTable | None) -> Collector:
    collected = Collector(codes or load_codes())
    collected.add_bundle(body.bundle, "bundle")
    return collected


def _chart(body: BundleRequest, collected: Collector) -> Chart:
    zone = (body.as_of.tzinfo if body.as_of else None) or UTC
    return read_chart(collected, body.patient.id if body.patient else None, zone)


def snapshot_for(
    chart: Chart, options: ForecastOptions, vocabulary: Vocabulary, stated: PatientDetails | None
) -> Snapshot:
    return take_snapshot(
        chart,
        options.as_of or datetime.now(UTC),
        vocabulary,
        is_live=options.as_of is None,
        weight_kg=stated.weight_kg if stated else None,
    )


def to_request(
    snapshot: Snapshot,
    options: ForecastOptions,
    stated: PatientDetails | None = None,
    *,
    no_dialysis: bool = False,
) -> Reading:
    """Raises `NothingToForecast` for a chart with no recent result, or a child's."""
    _require_recent_result(snapshot)
    given = options.model_fields_set & ForecastOptions.model_fields.keys()
    request = parse_request(
        {name: getattr(options, name) for name in given}
        | {
            "as_of": snapshot.as_of,
            "patient": _patient(snapshot, stated),
            "history": snapshot.history(),
        }
    )
    ignored = [omission.as_ignored() for omission in snapshot.omissions]
    return Reading(request, ignored, chart_cautions(snapshot, no_dialysis), snapshot)


def _patient(snapshot: Snapshot, stated: PatientDetails | None) -> dict[str, Any]:
    chart, vocabulary = snapshot.chart, snapshot.vocabulary
    charted = {
        "id": chart.patient_id if _PLAIN_ID.fullmatch(text(chart.patient_id)) else None,
        "age_years": chart.person.age_years(snapshot.as_of),
        "sex": chart.person.sex,
        "weight_kg": snapshot.weight_kg,
        "esrd": snapshot.esrd,
    }
    patient = {name: value for name, value in charted.items() if value is not None}
    patient |= stated.model_dump(exclude_unset=True, exclude_none=True) if stated else {}
    age = patient.get("age_years")
    if isinstance(age, int) and age < vocabulary.min_age_years:
        problem = f"this model is for patients aged {vocabulary.min_age_years:g} or more"
        raise NothingToForecast("Patient.birthDate", problem)
    return patient


def _require_recent_result(snapshot: Snapshot) -> None:
    name, max_age_h = snapshot.vocabulary.main_signal, snapshot.vocabulary.max_result_age_hours
    latest = snapshot.latest_time(name)
    if latest is not None and (snapshot.as_of - latest).total_seconds() <= max_age_h * HOUR:
        return
    reasons = Counter(
        omission.reason
        for omission in snapshot.omissions
        if omission.entry.type == "Observation"
        and (omission.entry.concept is None or omission.entry.concept.subject in (name, None))
    )
    cause = f"no usable {name} result in the {max_age_h:g} h up to as_of"
    if newest := snapshot.newest_unusable(name):
        cause += f" (the newest was left out, as {newest.flaw})"
    advice = ""
    if listed := [f"{count} as {why}" for why, count in reasons.most_common(_MAX_REASONS)]:
        advice = f". Observations left out: {'; '.join(listed)}"
    if latest is not None or AFTER_AS_OF in reasons:
        advice += ". There are results at other times; set as_of (by default, now)"
    elif not reasons or UNLISTED_TEST.excluded in reasons:
        advice += f". A site's own codes for it go in the file named by {SITE_TABLE_VARIABLE}"
    raise NothingToForecast("bundle", cause, advice)
